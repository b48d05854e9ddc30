"""Release 0.1.0 cached a model's thoughts with its answer. Only the input tells them from a row's own text."""

from rowcall.enrich.answers import Answers
from rowcall.enrich.thoughts import TAGS, without_thoughts
from rowcall.ledger.answers import rewrite_answer, unversioned_answers


def strip_cached_thoughts(answers: Answers) -> None:
    db, marks = answers.db, [tag for pair in TAGS for tag in pair]
    for task in (task for task in answers.version.tasks if task.kind in ("complete", "translate")):
        if suspects := unversioned_answers(db, task.id, marks, answers.rows.sql):
            with db.transaction():
                for key, input, answer in suspects:
                    if (bare := without_thoughts(answer, input)) not in (None, answer):
                        rewrite_answer(db, task.id, key, bare or None)

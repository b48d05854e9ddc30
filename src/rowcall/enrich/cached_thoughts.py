"""Release 0.1.0 cached a model's thoughts with its answer. Only the input tells them from a row's own text."""

from rowcall.enrich.answers import Answers
from rowcall.enrich.thoughts import TAGS, without_thoughts


def strip_cached_thoughts(answers: Answers) -> None:
    db = answers.db
    holds = " or ".join(f"contains(answer, {db.literal(tag)})" for pair in TAGS for tag in pair)
    for task in (task for task in answers.version.tasks if task.kind in ("complete", "translate")):
        suspects = (
            f"select input_key, answer from rowcall.answers where task = '{task.id}' and version is null and ({holds})"
        )
        if not db.rows(f"{suspects} limit 1"):
            continue
        query = f"select distinct input_key, input, answer from ({answers.rows.sql}) as inputs"
        with db.transaction():
            for key, input, answer in db.rows(f"{query} join ({suspects}) as suspects using (input_key)"):
                if (bare := without_thoughts(answer, input)) not in (None, answer):
                    update = "update rowcall.answers set answer = ? where task = ? and input_key = ?"
                    db.execute(update, [bare or None, task.id, key])

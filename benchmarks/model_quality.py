"""How well a language model does the two tasks of the films pipeline, with that pipeline's own settings.

    LLM_PROVIDER=local python benchmarks/model_quality.py DATA

DATA holds the folders `names-pytorch` and `tatoeba-en-es`. Needs `pip install sacrebleu`.
"""

import argparse
import random
import time
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

from sacrebleu import corpus_chrf

from rowcall.config.project import Project
from rowcall.config.read import read_project
from rowcall.enrich.fields import NoAnswer
from rowcall.enrich.providers import has_model, open_provider
from rowcall.enrich.providers.interface import Batch
from rowcall.enrich.task import tasks_of


def answers(project: Project, name: str, values: list[str]) -> list[str]:
    """Empty where a row fails."""
    enrichment, llm = project.enrichments[name], project.llm_of(name)
    [task], (before, _, after) = tasks_of(enrichment, llm.provider, llm.model), enrichment.parts
    provider, found = open_provider(project, llm), []
    provider.prepare(task)
    for value in values:
        provider.ask(task, batch := Batch({"": before + value + after}))
        try:
            found.append("" if batch.replies[""].fault else task.answer_in(batch.replies[""].text, value))
        except NoAnswer:
            found.append("")
    return found


def sample_names(folder: Path, size: int) -> tuple[list[str], list[str]]:
    """A third are German; the rest come evenly from the other lists. A name in two lists is left out."""
    lists = defaultdict(set)
    for file in sorted(folder.glob("*.txt")):
        for name in file.read_text(encoding="utf-8").splitlines():
            lists[name.strip()].add(file.stem)
    by_language = defaultdict(list)
    for name, languages in lists.items():
        if name and len(languages) == 1:
            by_language[min(languages)].append(name)
    rng = random.Random(42)
    german = rng.sample(by_language.pop("German"), size // 3)
    shuffled = [rng.sample(names, len(names)) for names in by_language.values()]
    return german, [name for turn in zip_longest(*shuffled) for name in turn if name][: size - len(german)]


def measure_names(project: Project, folder: Path, size: int) -> str:
    german, others = sample_names(folder, size)
    labels = answers(project, "name_origin", german + others)
    found, labelled = labels[: len(german)].count("German"), labels.count("German")
    return (
        f"German: precision {found}/{labelled} = {found / max(labelled, 1):.2f}, "
        f"recall {found}/{len(german)} = {found / len(german):.2f}; {labels.count('')} of {len(labels)} failed"
    )


def measure_translation(project: Project, folder: Path, size: int) -> str:
    sides = [(folder / f"tatoeba.spa-eng.{side}").read_text(encoding="utf-8").splitlines() for side in ("eng", "spa")]
    english, spanish = map(list, zip(*random.Random(42).sample(list(zip(*sides, strict=True)), size), strict=True))
    translated = answers(project, "overview", english)
    return (
        f"Spanish: chrF {corpus_chrf(translated, [spanish]).score:.1f} "
        f"(the English itself scores {corpus_chrf(english, [spanish]).score:.1f}); "
        f"{translated.count('')} of {size} failed"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--names", type=int, default=102)
    parser.add_argument("--sentences", type=int, default=50)
    options = parser.parse_args()
    project = read_project(start=Path(__file__).parent)
    if not has_model(project) or project.llm.provider == "cortex":
        parser.error("set LLM_PROVIDER to local or openai")
    print(project.llm_of("overview").model)
    for measure, folder, size in (
        (measure_names, "names-pytorch", options.names),
        (measure_translation, "tatoeba-en-es", options.sentences),
    ):
        started = time.process_time()
        result = measure(project, options.data / folder, size)
        print(f"  {result}; {(time.process_time() - started) / size:.1f} CPU seconds each", flush=True)


if __name__ == "__main__":
    main()

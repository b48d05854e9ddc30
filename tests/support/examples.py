"""A project with only some of the example pipelines, which dbt parses sooner."""

import shutil

import yaml

from tests.support.project import TestProject

SOURCES = {"name_origin": "films", "overview": "films", "triage": "support"}


def example(root, *names):
    project = TestProject(root, examples=True)
    settings = yaml.safe_load((root / "rowcall.yml").read_text())
    sources = settings["sources"]
    for other in sources.keys() - names:
        for folder in list(root.glob(f"dbt/**/{other}")):
            shutil.rmtree(folder)
    for folder in list(root.glob("dbt/**/triage")) if "support" not in names else ():
        shutil.rmtree(folder)
    project.configure(
        sources={name: sources[name] for name in names},
        enrichments={name: each for name, each in settings["enrichments"].items() if SOURCES[name] in names},
    )
    return project

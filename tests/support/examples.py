"""A project with only some of the example pipelines, which dbt parses sooner."""

import shutil

import yaml

from tests.support.project import TestProject


def example(root, *names):
    project = TestProject(root, examples=True)
    sources = yaml.safe_load((root / "rowcall.yml").read_text())["sources"]
    for other in sources.keys() - names:
        for folder in list(root.glob(f"dbt/**/{other}")):
            shutil.rmtree(folder)
    project.configure(
        sources={name: sources[name] for name in names}, **({} if "films" in names else {"enrichments": {}})
    )
    return project

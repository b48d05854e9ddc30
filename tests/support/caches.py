"""Keeps libraries from doing the same work for each test's small project. No result changes."""

import gc
from copy import deepcopy
from functools import cache
from pathlib import Path

import yaml
from ruamel.yaml import YAML


@cache
def install():
    gc.set_threshold(50_000)
    _cache_yaml()
    _cache_dbt()


def _cache_yaml():
    """Most steps of a test read the project's settings again. A document is known by its whole text."""
    load_text, load_file, files = yaml.safe_load, YAML.load, {}
    parsed = cache(load_text)

    def load(parser, stream):
        if not isinstance(stream, Path) or parser.typ != ["safe"]:
            return load_file(parser, stream)
        if (content := stream.read_bytes()) not in files:
            files[content] = load_file(parser, content)
        return deepcopy(files[content])

    yaml.safe_load = lambda stream: deepcopy(parsed(stream)) if isinstance(stream, str | bytes) else load_text(stream)
    YAML.load = load


def _cache_dbt():
    """dbt would parse, compile, check and document its own macros anew for each project."""
    from dbt.clients import jinja_static
    from dbt.contracts.graph.nodes import Macro
    from dbt.parser import manifest
    from dbt_common.behavior_flags import BehaviorFlagRendered
    from dbt_common.clients.jinja import MacroFuzzEnvironment
    from dbt_common.dataclass_schema import dbtClassMixin
    from dbt_common.tests import enable_test_caching

    compile_template, compiled = MacroFuzzEnvironment.compile, {}
    validate, valid = dbtClassMixin.validate.__func__, set()
    docs_context = manifest.generate_runtime_docs_context

    def compile_once(environment, source):
        if (key := (type(environment), source)) not in compiled:
            compiled[key] = compile_template(environment, source)
        return compiled[key]

    def validate_once(cls, data):
        if (key := (cls, repr(data))) not in valid:
            validate(cls, data)
            valid.add(key)

    def docs_context_if_needed(config, node, *rest):
        has_no_docs = isinstance(node, Macro) and not node.description and not node.arguments
        return {} if has_no_docs else docs_context(config, node, *rest)

    enable_test_caching()
    BehaviorFlagRendered._default_source = staticmethod(lambda: "dbt")  # It would read the whole stack for each flag.
    MacroFuzzEnvironment.compile = compile_once
    dbtClassMixin.validate = classmethod(validate_once)
    manifest.generate_runtime_docs_context = docs_context_if_needed
    jinja_static.get_environment = cache(jinja_static.get_environment)

"""Prefect's server, as uvicorn loads it."""

import gc

from rowcall.collector import collect_less_often


def create_app() -> object:
    collect_less_often()
    from prefect.server.api import server

    app = server.create_app()
    gc.freeze()  # Or a full collection would now and then hold up every request for seconds.
    return app

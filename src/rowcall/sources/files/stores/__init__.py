"""Where files lie: a folder, or a bucket of one of the `BUCKET_KINDS`.

The module of a bucket's kind names its classes `STORE` and `QUEUE`. It is imported, with its SDK, only when it is used.
"""

from importlib import import_module
from typing import cast

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.sources.files.stores.folder import FolderStore
from rowcall.sources.files.stores.interface import Queue, Store


def open_store(project: Project, source: FileSource) -> Store:
    """Gives the source's store as a load sees it, with each Delta table as one file."""
    from rowcall.sources.files.formats.delta import DeltaView  # It imports this package's interface.

    if source.is_bucket:
        store = import_module(f"{__name__}.{source.kind}").STORE(source)
    else:
        store = FolderStore(project.root, source)
    return cast(Store, DeltaView(store, source))


def open_queue(source: FileSource) -> Queue:
    return cast(Queue, import_module(f"{__name__}.{source.kind}").QUEUE(source))

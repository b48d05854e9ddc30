"""Where files lie: a folder, a bucket of one of the `BUCKET_KINDS`, or a store of one of the `FSSPEC_KINDS`.

A kind's module names its class `STORE`, and any `QUEUE`. It is imported, with its SDK, only when it is used.
"""

from importlib import import_module
from typing import cast

from rowcall.config.files import FSSPEC_KINDS, FileSource
from rowcall.config.project import Project
from rowcall.core.extras import require_extra
from rowcall.sources.files.stores.folder import FolderStore
from rowcall.sources.files.stores.interface import Queue, Store

_PACKAGES = {"sftp": "sshfs", "gcs": "gcsfs"}
"""By the name of a kind, which is also that of its extra."""


def open_store(project: Project, source: FileSource) -> Store:
    """Gives the source's store as a load sees it, with each Delta table as one file."""
    from rowcall.sources.files.formats.delta import DeltaView  # It imports this package's interface.

    if kind := FSSPEC_KINDS.get(source.scheme):
        require_extra(f"A source at {source.scheme}://", kind, _PACKAGES[kind])
        store = import_module(f"{__name__}.{kind}").STORE(source, project.root)
    elif source.is_remote:
        store = import_module(f"{__name__}.{source.kind}").STORE(source)
    else:
        store = FolderStore(project.root, source)
    return cast(Store, DeltaView(store, source))


def open_queue(source: FileSource) -> Queue:
    return cast(Queue, import_module(f"{__name__}.{source.kind}").QUEUE(source))

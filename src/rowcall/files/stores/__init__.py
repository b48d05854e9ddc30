"""Where files lie: a folder, S3 or Azure Blob. A cloud's SDK is imported only for a source that uses it."""

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.files.stores.interface import Store


def open_store(project: Project, source: FileSource) -> Store:
    if source.kind == "s3":
        from rowcall.files.stores.s3 import S3Store

        return S3Store(source)
    if source.kind == "azure":
        from rowcall.files.stores.azure import AzureStore

        return AzureStore(source)
    from rowcall.files.stores.folder import FolderStore

    return FolderStore(project.root, source)

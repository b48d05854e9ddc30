"""Puts files into a folder, a bucket on moto or a container on Azurite, in one way."""

import os
from uuid import uuid4


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


class Folder:
    def __init__(self, root):
        self.root, self.url = root, str(root)
        root.mkdir(parents=True)

    def put(self, path, content, modified=None):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(_bytes(content))
        if modified is not None:
            os.utime(file, (modified, modified))

    def remove(self, path):
        (self.root / path).unlink()


class Bucket:
    def __init__(self):
        import boto3

        self.client, self.name = boto3.Session().client("s3"), uuid4().hex
        self.client.create_bucket(Bucket=self.name)
        self.url = f"s3://{self.name}/in"

    def put(self, path, content):
        self.client.put_object(Bucket=self.name, Key=f"in/{path}", Body=_bytes(content))

    def remove(self, path):
        self.client.delete_object(Bucket=self.name, Key=f"in/{path}")


class Container:
    def __init__(self):
        from azure.storage.blob import BlobServiceClient

        self.name = uuid4().hex
        service = BlobServiceClient.from_connection_string(os.environ["AZURE_STORAGE_CONNECTION_STRING"])
        self.client = service.create_container(self.name)
        self.url = f"az://{self.name}/in"

    def put(self, path, content):
        self.client.upload_blob(f"in/{path}", _bytes(content), overwrite=True)

    def remove(self, path):
        self.client.delete_blob(f"in/{path}")


class Shop:
    """The source `shop` of a project, with the one table `t`."""

    def __init__(self, project, store):
        self.project, self.store = project, store
        self.put, self.remove = store.put, store.remove

    def table(self, **settings):
        self.project.configure(sources={"shop": {"url": self.store.url, "tables": {"t": {"files": "**"} | settings}}})

    def load(self, **options):
        """The table's part of the report, once the ledger is seen to add up."""
        report = self.project.load("shop", **options)
        assert not report.problems
        assert not self.project.rows(
            """select file from rowcall.files as f where status = 'loaded' and (
                rows_read <> rows_loaded + rows_quarantined
                or rows_quarantined <> (select count(*) from rowcall.quarantine as q
                    where (q.file, q.table_name, q.file_status) = (f.file, f.table_name, 'loaded')))"""
        )
        return report.tables[0]

    def live(self, columns):
        return self.project.rows(f"select {columns} from raw_shop.t where not _fivetran_deleted order by {columns}")

    def everything(self):
        return sorted(self.project.rows("select * from raw_shop.t"), key=repr)

    def quarantine(self):
        return self.project.rows("select file, line, reason, record from rowcall.quarantine order by file, line")

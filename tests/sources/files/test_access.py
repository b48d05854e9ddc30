"""Objects that cannot be had, and credentials."""

import os
import traceback
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, unquote

import boto3
import pytest
from azure.storage import blob
from botocore.credentials import RefreshableCredentials
from prefect_aws import AwsCredentials

from rowcall.core.errors import RowcallError
from rowcall.sources.files.stores import open_queue
from tests.support.stores import Bucket, Container, Shop, denying

REFUSALS = [
    (Bucket, 400, "KMS.DisabledException"),
    (Bucket, 403, "AccessDenied"),
    (Container, 400, "InvalidBlobType"),
    (Container, 409, "BlobUsesCustomerSpecifiedEncryption"),
]


@pytest.fixture
def bucket_shop(aws, project):
    return Shop(project, Bucket())


def load_without(shop, path, **options):
    [problem] = shop.project.load("shop", store=denying(shop.open_store(), path), **options).problems
    assert problem.startswith(f"{path} cannot be read")


@pytest.mark.extended
@pytest.mark.parametrize("paths", [None, ["a.csv", "b.csv", "c.csv"]])
@pytest.mark.parametrize(("kind", "status", "code"), REFUSALS)
def test_an_object_that_cannot_be_had_is_reported_alone_and_keeps_its_rows(
    aws, azure, project, kind, status, code, paths
):
    shop = Shop(project, kind())
    shop.table(on_file_deleted="delete")
    shop.put("b.csv", "v\nold\n")
    shop.load()
    for name in "abc":
        shop.put(f"{name}.csv", f"v\n{name}\n")
    [problem] = project.load("shop", store=denying(shop.open_store(), "b.csv", status, code), paths=paths).problems
    assert problem.startswith("b.csv cannot be read") and code in problem
    assert shop.live("v") == [("a",), ("c",), ("old",)]
    shop.load()
    assert shop.live("v") == [("a",), ("b",), ("c",)]


def test_credentials_that_have_expired_are_one_problem_and_not_one_for_each_file(bucket_shop):
    bucket_shop.table()
    for name in "abc":
        bucket_shop.put(f"{name}.csv", "v\n1\n")
    store = denying(bucket_shop.open_store(), ".csv", 400, "ExpiredToken")
    [problem] = bucket_shop.project.load("shop", store=store).problems
    assert "Check the credentials" in problem


@pytest.mark.parametrize("paths", [None, ["1.csv", "2.csv", "3.csv"]])
def test_while_the_newest_extract_cannot_be_had_the_table_stays_as_it_is(bucket_shop, paths):
    bucket_shop.table(mode="replace", key=["id"], on_file_deleted="delete")
    bucket_shop.put("1.csv", "id,v\n1,first\n")
    bucket_shop.load()
    bucket_shop.remove("1.csv")
    bucket_shop.put("2.csv", "id,v\n1,older\n")
    bucket_shop.put("3.csv", "id,v\n1,newest\n")
    load_without(bucket_shop, "3.csv", paths=paths)
    assert bucket_shop.live("v") == [("first",)]
    bucket_shop.load()
    assert bucket_shop.live("v") == [("newest",)]


def test_a_removal_waits_for_a_file_whose_rows_it_may_bring_back(bucket_shop):
    bucket_shop.table(key=["id"], on_file_deleted="delete")
    bucket_shop.put("1.csv", "id,v\n1,old\n")
    bucket_shop.put("2.csv", "id,v\n1,new\n")
    bucket_shop.load()
    bucket_shop.remove("2.csv")
    load_without(bucket_shop, "1.csv")
    assert bucket_shop.live("v") == [("new",)]
    bucket_shop.load()
    assert bucket_shop.live("v") == [("old",)]


def test_a_file_that_is_missed_while_a_dropped_table_is_loaded_again_stays_due(bucket_shop):
    bucket_shop.table()
    for name in "ab":
        bucket_shop.put(f"{name}.csv", f"v\n{name}\n")
    bucket_shop.load()
    bucket_shop.project.rows("drop table raw_shop.t")
    load_without(bucket_shop, "a.csv")
    bucket_shop.load()
    assert bucket_shop.live("v") == [("a",), ("b",)]


def test_a_link_that_cannot_be_followed_is_a_message_and_deletes_nothing(folder_shop):
    folder_shop.table(on_file_deleted="delete")
    folder_shop.put("a.csv", "v\na\n")
    folder_shop.load()
    folder_shop.remove("a.csv")
    (folder_shop.store.root / "a.csv").symlink_to("a.csv")
    with pytest.raises(RowcallError, match=r"a\.csv in .* cannot be looked at"):
        folder_shop.load(paths=["a.csv"])
    assert folder_shop.live("v") == [("a",)]


def test_an_assumed_role_is_renewed_before_it_ends_for_a_store_and_for_a_queue(bucket_shop, monkeypatch):
    role = {"RoleSessionName": "loader", "DurationSeconds": 900}
    block = AwsCredentials(assume_role_arn="arn:aws:iam::123456789012:role/reader", assume_role_kwargs=role)
    monkeypatch.setattr("rowcall.sources.files.stores.s3.load_block", lambda *_: block)
    url = boto3.Session().client("sqs").create_queue(QueueName=bucket_shop.store.name)["QueueUrl"]
    source = {"url": bucket_shop.store.url, "queue": url, "credentials": "role", "tables": {"t": {"files": "*"}}}
    bucket_shop.project.configure(sources={"shop": source})
    store, queue = bucket_shop.open_store(), open_queue(bucket_shop.project.settings.sources["shop"])
    tokens = []
    for client in (store.client, queue._client):
        client.meta.events.register(
            "before-send", lambda request, **_: tokens.append(request.headers["X-Amz-Security-Token"])
        )

    def use():
        tokens.clear()
        list(store.list())
        queue.check()
        return set(tokens)

    first = use()
    assert (len(first), use()) == (2, first)
    later = datetime.now(UTC) + timedelta(seconds=700)
    monkeypatch.setattr(
        RefreshableCredentials, "_seconds_remaining", lambda self: (self._expiry_time - later).total_seconds()
    )
    assert len(use() - first) == 2


@pytest.mark.parametrize("scope", ["account", "container"])
def test_a_sas_in_the_accounts_url_needs_no_other_credential_and_is_never_shown(
    azure, project, monkeypatch, caplog, scope
):
    monkeypatch.setattr(
        "rowcall.sources.files.stores.azure.DefaultAzureCredential", lambda: pytest.fail("it was asked for")
    )
    shop = Shop(project, Container())
    shop.table()
    shop.put("a.csv", "v\na\n")
    client, end = shop.store.client, datetime.now(UTC) + timedelta(hours=1)
    account, key = client.account_name, client.credential.account_key
    if scope == "account":
        url, sas = client.url.rpartition("/")[0], blob.generate_account_sas(account, key, "sco", "rl", end)
    else:
        url, sas = client.url, blob.generate_container_sas(account, shop.store.name, key, permission="rl", expiry=end)
    del os.environ["AZURE_STORAGE_CONNECTION_STRING"]
    caplog.clear()
    caplog.set_level("INFO")
    os.environ["AZURE_STORAGE_ACCOUNT_URL"] = f"{url}?{sas}"
    assert shop.load().files == 1

    shown = ""
    for wrong in (f"{url}?{sas}".replace("sp=rl", "sp=rwl"), f"http://[?{sas}"):
        os.environ["AZURE_STORAGE_ACCOUNT_URL"] = wrong
        with pytest.raises(RowcallError) as error:
            shop.load()
        shown += "".join(traceback.format_exception(error.value)) + error.value.detail
    assert parse_qs(sas)["sig"][0] not in unquote(shown + caplog.text)

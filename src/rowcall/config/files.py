"""Settings of a source of files: an S3 bucket, an Azure container or a folder."""

import codecs
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_serializer,
    model_validator,
)

from rowcall.config.base import Duration, Name, OptionalText, RawSchema, Share, SourceSettings
from rowcall.config.file_pattern import FilePattern
from rowcall.config.masking import MaskSettings
from rowcall.core.column_types import ColumnType, declared_type
from rowcall.core.errors import RowcallError
from rowcall.core.names import HISTORY_SUFFIX, raw_schema, snake_case_all

FileFormat = Literal["csv", "tsv", "jsonl", "json", "parquet", "excel", "delta"]
Compression = Literal["gzip", "bz2", "xz", "zstd", "zip"]
DELTA_LOG = "_delta_log"
BUCKET_KINDS = {"s3": "s3", "az": "azure"}
"""By a url's scheme. Each has a module of its name in `sources/files/stores/`, and a flow `load_<kind>`."""
FSSPEC_KINDS = {"sftp": "sftp", "gs": "gcs"}
"""By a url's scheme, the stores that fsspec reaches. Each has a module too, and is listed and loaded as a folder is."""
URL_FORMS = "s3://bucket/prefix, az://container/prefix, gs://bucket/prefix, sftp://user@host/folder"


def split_password(url: str) -> tuple[str, str | None]:
    """Gives an SFTP url without its password, and the password."""
    if not (found := re.fullmatch(r"(sftp://[^:/]+):([^/]*)(@[^@/]*(?:/[^@]*)?)", url)):
        return url, None
    return found[1] + found[3], unquote(found[2]) or None


def _check_sftp_url(url: str) -> None:
    """The parser's own message could quote a part of a password."""
    try:
        parts = urlsplit(url)
        is_sound = parts.hostname and parts.username and parts.password is None and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise ValueError(
            "write sftp://user@host/folder or sftp://user:password@host:port/folder, with %2F for a / and %40 "
            "for an @ in a password"
        )


def _as_list(value: Any) -> Any:
    """One value stands for a list of it. YAML's numbers and booleans become text."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(each) if isinstance(each, int) else each for each in values]


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


def _snake_names(names: Iterable[str]) -> list[str]:
    try:
        return list(snake_case_all(names, "column names").values())
    except RowcallError as error:
        raise ValueError(str(error)) from None


class FileTable(MaskSettings):
    files: str = Field(min_length=1)
    """A glob below the url. `*` stays in one folder, `**` crosses folders, `{name}` makes a column."""
    mode: Literal["append", "merge", "replace", "partitions"] = "append"
    """The default is `merge` with a key and `append` without. In `partitions`, each folder is replaced on its own."""
    parts: bool = False
    """In `mode: replace`: the files of the newest folder are, together, the whole table."""
    key: Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = ()
    """The columns that identify a row."""
    period: Texts = ()
    """In `append` and `partitions`: of the deliveries with the same values in these columns, only the newest counts."""
    deleted_when: dict[str, Texts] = {}
    """The values by which a row says that it is deleted, such as `{op: D}`."""
    history: bool | None = None
    """Keep every version of its rows in `<table>__history`. It needs a key. By default, as the source says."""
    repeated_keys: Literal["refuse", "last"] = "refuse"
    """What to do with a file in which different rows share a key."""
    duplicate_files: Literal["refuse", "load"] = "refuse"
    """What to do with a file that is a copy of an earlier one, or repeats its rows."""
    columns: dict[str, Annotated[ColumnType, AfterValidator(declared_type)]] = {}
    """Declared types: text, integer, decimal(p,s), float, boolean, date, timestamp or json."""
    rename: dict[str, str] = {}
    """Names for columns, by their spelling in the file, such as `{"Margin %": margin_share}`."""
    order_by: Literal["modified", "path"] = "modified"
    """What makes one file newer than another."""
    max_bad_rows: Share = 0
    """The share of a file that may go to quarantine. Above it, the file is refused."""
    max_deleted_rows: Share = 0.5
    """The share of the table that a `replace` file may delete."""
    max_changed_rows: Share = 1
    """In `replace` without a key: the share of the table's rows that a new extract may lack."""
    on_file_deleted: Literal["keep", "delete"] = "keep"
    """Whether rows follow an object that is removed."""
    expect_every: Duration = None
    """The table is overdue when it gets no file for this long, such as `1d`."""
    format: FileFormat | None = None
    """By default the file's name tells."""
    compression: Compression | None = None
    """By default the file's name tells."""
    delimiter: str | None = Field(default=None, pattern=r"^[\t -!#-~]$")
    """By default the file tells: comma, semicolon, tab or pipe."""
    quote: Literal["double", "single", "none"] | None = None
    """What encloses a field. By default double quotes, and a file that leaves doubt is refused."""
    escape: Literal["backslash", "none"] | None = None
    """With `backslash`, a backslash escapes the next character, and `\\N` is NULL."""
    header: bool | None = None
    """Whether the file names its columns. With `false`, `columns` names them, in order."""
    header_line: int | None = Field(default=None, ge=1)
    """The line that holds the column names. By default the file tells."""
    header_rows: int | None = Field(default=None, ge=1, le=100)
    """How many rows the header has. The first names the columns, and the others are skipped."""
    footer_lines: int | None = Field(default=None, ge=0, le=1000)
    """How many lines at the end are no data, such as a total. Empty lines do not count."""
    records: str | None = Field(default=None, min_length=1)
    """In JSON, the key that holds the rows, such as `data` or `result.items`."""
    encoding: str = "utf-8"
    """The encoding of text files, such as `cp1252` or `utf-16`."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Settles dates such as 03/04/2024."""
    decimal_mark: Literal[".", ","] | None = None
    """Settles numbers such as 1,234."""
    null_values: tuple[str, ...] = ()
    """Texts that mean "no value" in a declared column that is not text, such as `NA`."""
    unquoted_null: bool | None = None
    """Whether NULL without quotes means "no value" in every column. By default, where a file quotes every text."""
    sheet: str | None = None
    """The sheet to read, in a workbook that has several."""
    ignore: Texts = ()
    """The other sheets, or lists in JSON, that no table needs to take. `*` stands for any text."""

    @model_validator(mode="before")
    @classmethod
    def _merge_with_a_key(cls, given: Any) -> Any:
        return {"mode": "merge", **given} if isinstance(given, dict) and given.get("key") else given

    @model_validator(mode="before")
    @classmethod
    def _delta_is_one_file(cls, given: Any) -> Any:
        """`files` may name the table's folder, or files in it. Each version of its log is the whole table."""
        if not (isinstance(given, dict) and given.get("format") == "delta" and isinstance(given.get("files"), str)):
            return given
        if given.get("mode", "replace") != "replace" or given.get("parts"):
            raise ValueError("`format: delta` loads each version as the whole table: take out `mode` and `parts`")
        folder = re.sub(rf"(^|/)([^/]*[*{{][^/]*|{DELTA_LOG})(/.*)?$", "", given["files"]).strip("/").removeprefix(".")
        return {"max_deleted_rows": 1} | given | {"mode": "replace", "files": f"{folder}/{DELTA_LOG}".lstrip("/")}

    @field_validator("files")
    @classmethod
    def _pattern(cls, files: str) -> str:
        FilePattern(files)
        return files

    @field_validator("key", "period")
    @classmethod
    def _key_names(cls, key: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_snake_names(key))

    @field_validator("columns", "deleted_when")
    @classmethod
    def _column_names(cls, columns: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(_snake_names(columns), columns.values(), strict=True))

    @field_validator("rename")
    @classmethod
    def _new_names(cls, rename: dict[str, str]) -> dict[str, str]:
        return {old: _snake_names([new])[0] for old, new in sorted(rename.items())}

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            b"text".decode(encoding, "ignore")
        except LookupError:
            raise ValueError("not a known encoding; common ones are utf-8, utf-16 and cp1252") from None
        return codecs.lookup(encoding).name

    @model_serializer(mode="wrap")
    def _with_column_order(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Without a header the order of `columns` decides the rows, so it must reach the hash of the settings."""
        return serialize(self) | ({"column_order": list(self.columns)} if self.header is False and self.columns else {})

    @model_validator(mode="after")
    def _merge_needs_a_key(self) -> Self:
        if self.mode == "merge" and not self.key:
            raise ValueError("mode: merge needs a key, such as `key: [id]`")
        return self

    @model_validator(mode="after")
    def _masks_fit(self) -> Self:
        self.check_masks(self.key, FilePattern(self.files).columns)
        return self

    @model_validator(mode="after")
    def _settings_fit_the_mode(self) -> Self:
        if self.period and self.mode not in ("append", "partitions"):
            raise ValueError("`period` needs `mode: append`, or `mode: partitions` if each delivery is a folder")
        if self.masked.intersection(self.period):
            raise ValueError("a column of `period` cannot be excluded or hashed")
        if self.max_changed_rows < 1 and (self.mode != "replace" or self.key):
            raise ValueError("`max_changed_rows` is only for `mode: replace` without a key: take it out")
        return self

    @property
    def can_have_history(self) -> bool:
        return bool(self.key) and self.mode in ("merge", "replace")

    @model_validator(mode="after")
    def _history_needs_a_key(self) -> Self:
        if self.history and not self.can_have_history:
            raise ValueError("`history: true` needs a key, such as `key: [id]`, and the mode `merge` or `replace`")
        return self

    @model_validator(mode="after")
    def _parts_need_replace(self) -> Self:
        if self.parts and self.mode != "replace":
            raise ValueError("`parts: true` needs `mode: replace`")
        return self


class FileSource(SourceSettings):
    url: OptionalText
    """A url that starts with `s3://`, `az://`, `gs://` or `sftp://`, or a folder. Empty switches the source off."""
    ignore: Texts = ()
    """Globs of the files that no table needs to take."""
    password: SecretStr | None = None
    """For SFTP: the user's password, or that of `private_key`. It may stand in the url instead."""
    private_key: OptionalText = None
    """For SFTP: the file of the user's key. By default the SSH agent and the keys in `~/.ssh` are tried."""
    host_key: OptionalText = None
    """For SFTP: the server's key, such as `ssh-ed25519 AAAA...`. By default `~/.ssh/known_hosts` must have it."""
    queue: OptionalText = None
    """An SQS queue's URL, or an Azure Storage queue's name, that gets the store's notifications."""
    poll_every: Duration = None
    """How often a source with no queue is listed. By default every second for a folder, and otherwise every minute."""
    quiet_period: Duration = None
    """How long a delivery must hold still first. By default `30s` on SFTP, `15s` for parts, `2s` in a folder."""
    wait_for_marker: bool | None = None
    """Whether parts and partitions wait for `_SUCCESS` or a manifest. By default, once their table has had one."""
    credentials: OptionalText = None
    """The name of a Prefect credentials block. Without one, the SDK's usual variables apply."""
    stage: OptionalText = None
    """A Snowflake external stage that points at the url. Clean files then load straight from it."""
    schema_name: Annotated[RawSchema | None, Field(alias="schema")] = None
    """The warehouse's schema for its tables. By default `raw_<source>`."""
    history: bool = False
    """Keep every version of the rows of each table that has a key in `<table>__history`."""
    tables: dict[Name, FileTable] = Field(min_length=1)

    def keeps_history(self, table: str) -> bool:
        if not (settings := self.tables.get(table)):
            return False
        return self.history and settings.can_have_history if settings.history is None else settings.history

    @model_validator(mode="after")
    def _history_needs_its_name(self) -> Self:
        for table in self.tables:
            if self.keeps_history(table) and table + HISTORY_SUFFIX in self.tables:
                raise ValueError(f"the history of {table} needs the name {table}{HISTORY_SUFFIX}: rename that table")
        return self

    def raw_schema(self, source: str) -> str:
        """`source` is this one's name."""
        return self.schema_name or raw_schema(source)

    @model_validator(mode="before")
    @classmethod
    def _password_out_of_the_url(cls, given: Any) -> Any:
        """Messages, events and the ledger name the url."""
        if not (isinstance(given, dict) and isinstance(given.get("url"), str)):
            return given
        url, password = split_password(given["url"])
        return given | {"url": url, "password": password or given.get("password") or None}

    @model_validator(mode="after")
    def _only_polled(self) -> Self:
        if self.scheme in FSSPEC_KINDS and (self.queue or self.stage):
            raise ValueError(
                f"a source at {self.scheme}:// is polled and read by Rowcall: take out `queue` and `stage`"
            )
        return self

    @field_validator("ignore")
    @classmethod
    def _globs(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        for glob in globs:
            FilePattern(glob)
        return globs

    @field_validator("url")
    @classmethod
    def _known_store(cls, url: str | None) -> str | None:
        scheme, is_url, rest = (url or "").partition("://")
        if is_url and (scheme not in BUCKET_KINDS | FSSPEC_KINDS or not rest.strip("/")):
            raise ValueError(f"use {URL_FORMS}, postgresql://... or a folder")
        if url and is_url and scheme == "sftp":
            _check_sftp_url(url)
        elif is_url and ("@" in rest.split("/")[0] or "?" in rest):
            raise ValueError("keep credentials out of the url: use `credentials` or the SDK's variables")
        return url

    @property
    def scheme(self) -> str:
        """The url's scheme, which is empty for a folder on this machine."""
        scheme, is_url, _ = (self.url or "").partition("://")
        return scheme if is_url else ""

    @property
    def kind(self) -> str:
        """Names the flow that loads the source, and the events that start that flow."""
        return BUCKET_KINDS.get(self.scheme, "folder")

    @property
    def is_remote(self) -> bool:
        return bool(self.scheme)

    @property
    def is_bucket(self) -> bool:
        """Whether a file appears only once it is whole."""
        return self.scheme not in ("", "sftp")

    @property
    def is_on(self) -> bool:
        return self.url is not None

"""What a file's name says about its content."""

import re

from rowcall.config.files import Compression, FileFormat

_FORMATS: dict[str, FileFormat] = {
    "csv": "csv",
    "txt": "csv",
    "psv": "csv",
    "dat": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "json",
    "parquet": "parquet",
    "parq": "parquet",
    "pq": "parquet",
    "xlsx": "excel",
    "xlsm": "excel",
}
_COMPRESSIONS: dict[str, Compression] = {
    "gz": "gzip",
    "gzip": "gzip",
    "bz2": "bz2",
    "xz": "xz",
    "zst": "zstd",
    "zstd": "zstd",
    "zip": "zip",
}
_DOCUMENT = re.compile(
    r"(^|/)((readme|licen[cs]e|notes|changelog)[^/]*\.txt|readme|licen[cs]e|[^/]*\.(md|pdf|html?|docx?|png|jpe?g))$",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(r"\.(?:tmp|temp|part|partial|filepart|crdownload|uploading|_copying_)$", re.IGNORECASE)
_SIDECAR = re.compile(r"\.(?:md5|sha\d*|crc|sig|asc|done|ok|lock)$|(^|/)(thumbs\.db|desktop\.ini)$", re.IGNORECASE)
# As Spark, UNLOAD, Hive, Athena, BigQuery and Snowflake name the files of one export.
_PART = re.compile(r"(?<![a-z])part[-_]?\d|(^|[-_.])0\d{2,}($|[-_.])|_\d+_\d+_\d+($|\.)|^[^.]*\d[^.]*$", re.IGNORECASE)


def compression_of(path: str) -> Compression | None:
    return _COMPRESSIONS.get(_suffix(path))


def unpacked_name(path: str) -> str:
    return path.rpartition(".")[0] if compression_of(path) else path


def format_of(path: str) -> FileFormat | None:
    return _FORMATS.get(_suffix(unpacked_name(path)))


def is_document(path: str) -> bool:
    """Something to read, which comes with the data."""
    return bool(_DOCUMENT.search(path))


def is_unfinished(path: str) -> bool:
    """Whether it has a name that programs give a file until they have written all of it."""
    return bool(_UNFINISHED.search(path))


def may_hold_data(path: str, size: int) -> bool:
    """False for a file that is empty, unfinished, a document, or the checksum or signature of another."""
    return size > 0 and not (is_document(path) or is_unfinished(path) or _SIDECAR.search(path))


def is_part(path: str) -> bool:
    """One of the files of a parallel export, in which a worker with no rows writes an empty one."""
    return bool(_PART.search(unpacked_name(path).rpartition("/")[2]))


def _suffix(path: str) -> str:
    _, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return suffix.lower() if dot else ""

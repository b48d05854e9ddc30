"""Brings the files that `rowcall init` copied to this release. Models, settings and a user's edits stay as they are."""

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path

from rowcall.config import schema
from rowcall.config.read import has_rowcall_layout
from rowcall.core.errors import SettingsError
from rowcall.scaffold.record import FILE_NAME, Record, content_hash, current_record, read_record, record_text
from rowcall.scaffold.template import is_of_dbt, upgraded_files

_INTERNAL = re.compile(r"^\s*(?:from|import|-) +(rowcall\.(?!api\b)[\w.]+)", re.MULTILINE)


@dataclass
class UpgradeReport:
    from_version: str
    replaced: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    edited: dict[str, str] = field(default_factory=dict)
    """The difference from this release's file, by the path of each that was left as it is."""
    internal_imports: dict[str, list[str]] = field(default_factory=dict)
    """What each of the project's files takes from Rowcall past `rowcall.api`."""
    is_new_record: bool = False

    @property
    def has_changed(self) -> bool:
        return bool(self.replaced or self.added or self.removed or self.is_new_record)


def require_current(root: Path) -> None:
    """Raises unless the project's flows are for this release."""
    originals = upgraded_files()
    record, now = read_record(root), current_record(originals)
    _refuse_downgrade(record, now)
    flows = [name for name in originals if name.startswith("flows/") and (root / name).is_file()]
    changed = [name for name in flows if record.files.get(name) != now.files[name]]
    if record.series < now.series and any(content_hash(root / name) != now.files[name] for name in changed):
        raise SettingsError(f"This project's files are from Rowcall {record.version}: run `rowcall upgrade`.")


def upgrade_project(root: Path) -> UpgradeReport:
    """Safe to interrupt and to repeat: each file is replaced in one step, and the record last."""
    owns_dbt = has_rowcall_layout(root)
    originals = upgraded_files(has_rowcall_layout=owns_dbt)
    record, now = read_record(root), current_record(originals)
    _refuse_downgrade(record, now)
    report = UpgradeReport(record.version)
    for name in sorted({name for name in _plain_paths(record) if owns_dbt or not is_of_dbt(name)} | originals.keys()):
        path, original = root / name, originals.get(name)
        found = content_hash(path) if path.is_file() else None
        if found == now.files.get(name):
            continue
        if found is None:
            if original and name not in record.files and _has_folder(root, name, record):
                path.parent.mkdir(exist_ok=True)
                _write(path, original.read_bytes())
                report.added.append(name)
        elif found != record.files.get(name):
            report.edited[name] = _difference(name, path, original)
        elif original:
            _write(path, original.read_bytes())
            report.replaced.append(name)
        else:
            path.unlink()
            report.removed.append(name)
    report.internal_imports = _internal_imports(root)
    _write(root / schema.FILE_NAME, schema.schema_text().encode())
    report.is_new_record = record != now
    _write(root / FILE_NAME, record_text(now).encode())
    return report


def _has_folder(root: Path, name: str, record: Record) -> bool:
    """False if the user has removed the folder of a new file, or the one in which its folder is new."""
    folder = Path(name).parent
    is_new = len(folder.parts) > 1 and not any(Path(copied).is_relative_to(folder) for copied in record.files)
    return (root / (folder.parent if is_new else folder)).is_dir()


def _refuse_downgrade(record: Record, now: Record) -> None:
    if record.series > now.series:
        raise SettingsError(
            f"This project is for Rowcall {record.version}, and {now.version} is installed: upgrade it."
        )


def _plain_paths(record: Record) -> set[str]:
    """Nothing outside the project is removed, whatever its record says."""
    return {name for name in record.files if not Path(name).is_absolute() and ".." not in Path(name).parts}


def _write(path: Path, content: bytes) -> None:
    new = path.with_name(f".{path.name}.new")
    new.write_bytes(content)
    new.replace(path)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _difference(name: str, path: Path, original: Path | None) -> str:
    theirs, ours = _text(path).splitlines(), _text(original).splitlines() if original else []
    return "\n".join(difflib.unified_diff(theirs, ours, f"{name} (yours)", f"{name} (this release's)", lineterm=""))


def _internal_imports(root: Path) -> dict[str, list[str]]:
    paths = [*root.glob("flows/**/*.py"), *root.glob("deployments/**/*.py"), *root.glob("prefect.yaml")]
    found = {path.relative_to(root).as_posix(): _INTERNAL.findall(_text(path)) for path in sorted(paths)}
    return {name: list(dict.fromkeys(modules)) for name, modules in found.items() if modules}

"""Expanding paths and directories to the data files in them."""

import re
from collections.abc import Iterable
from pathlib import Path

from graphrec.errors import InputError
from graphrec.ingest.table_inference import infer_table_from_name

_SUFFIXES = (
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".inter",
    ".item",
    ".user",
)
_ROTATION_SUFFIX = re.compile(r"[.-]\d[\d_.-]*$")
_IGNORED_PREFIXES = (".", "_", "~$")
"""Prefixes of hidden files, Spark's marker files, and spreadsheet lock files."""


def find_files(directory: Path, rejects_directory: Path | None = None, include_rotated: bool = False) -> list[Path]:
    """Return the data files under `directory`, sorted by path, except those under `rejects_directory`.

    With `include_rotated`, also return rotated event logs, such as events.csv.1.
    """
    excludes_rejects = rejects_directory is not None and not directory.resolve().is_relative_to(
        rejects_directory.resolve()
    )
    return sorted(
        path
        for path in directory.rglob("*")
        if _is_data_file(path.name.lower().removesuffix(".gz"), include_rotated)
        and not any(part.startswith(_IGNORED_PREFIXES) for part in path.relative_to(directory).parts)
        and not (excludes_rejects and rejects_directory and path.resolve().is_relative_to(rejects_directory.resolve()))
        and path.is_file()
    )


def _is_data_file(name: str, include_rotated: bool) -> bool:
    # A rotated catalogue file is not read, since it would overwrite the current one.
    if include_rotated and infer_table_from_name(name) in (None, "events"):
        name = _ROTATION_SUFFIX.sub("", name)
    return name.endswith(_SUFFIXES)


def expand_paths(paths: Iterable[str | Path], rejects_directory: Path | None) -> list[Path]:
    """Return the data files at or under `paths`, each once. Raise `InputError` for a path that has none."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        if path.is_dir():
            matches = find_files(path, rejects_directory)
            if not matches:
                raise InputError(f"{path} contains no file that ends in {', '.join(_SUFFIXES)}, plain or gzipped.")
        elif path.is_file():
            matches = [path]
        else:
            raise InputError(f"{path} is not a file or a directory." if path.exists() else f"{path} does not exist.")
        files |= {file.resolve(): file for file in matches}
    return list(files.values())


def format_path(path: str | Path) -> str:
    """Return `path` as valid Unicode, for reports. Bytes that the locale could not decode are read as UTF-8."""
    return str(path).encode(errors="surrogateescape").decode(errors="backslashreplace")

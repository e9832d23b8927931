"""Stored objects on disk: a JSON file, and a NumPy archive of their arrays with the same stem."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from graphrec.learning.serialization import Arrays, deserialize_value, serialize_value
from graphrec.store.files import open_atomic_file, write_atomically

ARCHIVE_SUFFIXES = (".npz", ".json")
ARCHIVE_READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    ImportError,
    RuntimeError,
    zipfile.BadZipFile,
)
"""What `read_archive` raises for files that are missing, truncated or of another format."""


def write_archive(stem: Path, value: object) -> None:
    """Write `value`, of a registered type, to `stem`.npz and `stem`.json. Each file is replaced atomically."""
    arrays: Arrays = {}
    description = json.dumps(serialize_value(value, arrays))
    with open_atomic_file(stem.with_suffix(".npz")) as temporary_file, temporary_file.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    write_atomically(stem.with_suffix(".json"), description)


def read_archive(stem: Path) -> Any:
    """Return the object that `write_archive` stored at `stem`."""
    with stem.with_suffix(".npz").open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return deserialize_value(json.loads(stem.with_suffix(".json").read_bytes()), dict(arrays))

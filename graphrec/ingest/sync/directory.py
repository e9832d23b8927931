"""The live source for a directory whose files are created, appended to, rotated, renamed or rewritten."""

import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from os import stat_result
from pathlib import Path
from typing import ClassVar

from graphrec.domain.schema import TableName
from graphrec.errors import InputError
from graphrec.ingest.column_options import ColumnOptions
from graphrec.ingest.files import GrowingFile
from graphrec.ingest.loader import Loader
from graphrec.ingest.readers.blocks import FileError
from graphrec.ingest.readers.discovery import find_files
from graphrec.ingest.schema import TABLES
from graphrec.ingest.sync.source import (
    ColumnArguments,
    SyncContext,
    SyncStep,
    SyncSteps,
    build_source_name,
    compute_digest,
    log,
    parse_seconds,
)
from graphrec.ingest.table_inference import infer_table_from_name

_CHECKSUM_HEAD_BYTES = 16 << 20
_CHECKSUM_TAIL_BYTES = 64 << 10
_MAX_OPEN_FILES = 64
_CHUNK_BYTES = 1 << 20
_VERIFICATION_TIME_FRACTION = 0.1
"""At most this fraction of the time is spent on checksums of whole files."""


@dataclass(frozen=True)
class Folder(ColumnArguments):
    """A directory of data files, which is scanned at the interval `every` for new files and new rows."""

    path: str | Path
    loader: str | Path | None = None
    every: str = "1s"
    settle: str | None = None
    """A file that is unchanged for this long is complete, even if its last line has no ending."""
    table: TableName | None = None
    """The table of every file, if their names and columns do not say."""

    unit: ClassVar[str] = "files"

    @property
    def name(self) -> str:
        """The key under which the cursors are stored."""
        return build_source_name("folder", str(Path(self.path).resolve()), self.loader, self.table)

    def iter_steps(self, context: SyncContext) -> SyncSteps:
        """Scan the directory and load its new rows, indefinitely."""
        directory = Path(self.path).resolve()
        interval_seconds = parse_seconds(self.every)
        if not directory.is_dir():
            raise InputError(f"{self.path} is not a directory.")
        loader = Loader.from_name(self.loader)
        settle_seconds = parse_seconds(self.settle) if self.settle else float("inf")
        watcher = _DirectoryWatcher(directory, loader, self.build_options(self.table), settle_seconds, context)
        while True:
            yield from watcher.scan_directory()
            yield SyncStep(watcher.pending_file_count, caught_up=True, wait_seconds=interval_seconds)


@dataclass(frozen=True)
class _FileCursor:
    """How far a file has been loaded, and the file's state at that time. The field names are stored in the graph."""

    inode: int
    size: int
    modified: int
    checksum: int
    lines: int = 0
    is_read: bool = False
    holds_back: bool = False
    full_checksum: int | None = None
    """The CRC-32 of all `size` bytes, each as it was when it was loaded. `checksum` covers only their start and end."""
    is_verified: bool = True
    """Whether the file has been compared with `full_checksum` since it last changed."""

    def matches_stat(self, stat: stat_result) -> bool:
        return (self.size, self.modified) == (stat.st_size, stat.st_mtime_ns)

    def is_prefix_of(self, path: Path, stat: stat_result) -> bool:
        """Return True if the file is unchanged or has only been appended to."""
        if self.matches_stat(stat):
            return self.inode == stat.st_ino or self.checksum == _compute_checksum(path, self.size)
        return self.size < stat.st_size and self.checksum == _compute_checksum(path, self.size)


class _DirectoryWatcher:
    """Loads the new rows of a directory's files, and maintains one cursor for each file."""

    def __init__(
        self, directory: Path, loader: Loader, options: ColumnOptions, settle_seconds: float, context: SyncContext
    ) -> None:
        self._directory = directory
        self._loader = loader
        self._options = options
        self._settle_seconds = settle_seconds
        self._context = context
        self._cursors = {key: _FileCursor(**cursor) for key, cursor in context.node.read_cursors().items()}
        self._open_files: dict[str, GrowingFile] = {}
        self._failed_versions: dict[str, tuple[int, int]] = {}
        self._last_warnings: dict[str, str] = {}
        self._next_verification = 0.0

    @property
    def pending_file_count(self) -> int:
        """The number of files that failed to load or that end in a partial row."""
        return len(self._failed_versions.keys() | {key for key, cursor in self._cursors.items() if cursor.holds_back})

    def scan_directory(self) -> Iterator[SyncStep]:
        """Load the new rows of every file, and drop the cursors of files that no longer exist."""
        files = self._list_files()
        yield from self._read_due_files(files)
        if self._reset_edited_files(files):
            yield from self._read_due_files(files)
        for key in self._cursors.keys() - files.keys():
            self._move_cursor(key, None)
        for state_by_file in (self._open_files, self._failed_versions, self._last_warnings):
            for key in state_by_file.keys() - files.keys():
                del state_by_file[key]

    def _read_due_files(self, files: dict[str, tuple[Path, stat_result]]) -> Iterator[SyncStep]:
        cursors_by_inode = {cursor.inode: cursor for cursor in self._cursors.values()}
        due_keys = [key for key, (_, stat) in files.items() if self._is_due(key, stat)]
        for index, key in enumerate(due_keys):
            path, stat = files[key]
            try:
                yield from self._load_file(
                    key, path, stat, cursors_by_inode.get(stat.st_ino), lag=len(due_keys) - index
                )
            except (FileError, OSError) as error:  # the file may be partly written, or deleted
                self._failed_versions[key] = (stat.st_size, stat.st_ctime_ns)
                self._open_files.pop(key, None)
                self._warn_once(key, f"{error} (it is retried when the file changes)")

    def _reset_edited_files(self, files: dict[str, tuple[Path, stat_result]]) -> bool:
        """Drop the cursor of each file that was edited where `checksum` does not reach. Return True if any was."""
        started = time.monotonic()
        found_edit = False
        if started < self._next_verification:
            return False
        for key, (path, _) in files.items():
            if (cursor := self._cursors.get(key)) and not cursor.is_verified:
                with suppress(OSError):
                    is_intact = _extend_checksum(path, 0, cursor.size) == cursor.full_checksum
                    self._move_cursor(key, replace(cursor, is_verified=True) if is_intact else None)
                    found_edit |= not is_intact
        self._next_verification = started + (time.monotonic() - started) / _VERIFICATION_TIME_FRACTION
        return found_edit

    def _list_files(self) -> dict[str, tuple[Path, stat_result]]:
        """Return the files by a digest of their path: catalogue first, then oldest first, so the latest row wins."""
        files = []
        for path in find_files(self._directory, self._context.sink.rejects_directory, include_rotated=True):
            with suppress(FileNotFoundError):
                files.append((path, path.stat()))

        def get_sort_key(file: tuple[Path, stat_result]) -> tuple[int, int]:
            path, stat = file
            return list(TABLES).index(infer_table_from_name(path.name) or "events"), stat.st_mtime_ns

        files.sort(key=get_sort_key)
        return {compute_digest(str(path)): (path, stat) for path, stat in files}

    def _is_due(self, key: str, stat: stat_result) -> bool:
        if self._failed_versions.get(key) == (stat.st_size, stat.st_ctime_ns):
            return False
        cursor = self._cursors.get(key)
        if cursor is None or not (cursor.is_read and cursor.matches_stat(stat) and cursor.inode == stat.st_ino):
            return True
        return cursor.holds_back and self._has_settled(stat)

    def _has_settled(self, stat: stat_result) -> bool:
        return time.time() - stat.st_mtime > self._settle_seconds

    def _load_file(
        self, key: str, path: Path, stat: stat_result, renamed_cursor: _FileCursor | None, lag: int
    ) -> Iterator[SyncStep]:
        self._failed_versions.pop(key, None)
        file = self._open_files.pop(key, None)
        own_cursor = self._cursors.get(key)
        previous = next(
            (cursor for cursor in (own_cursor, renamed_cursor) if cursor and cursor.is_prefix_of(path, stat)), None
        )
        if previous and previous.matches_stat(stat) and previous.is_read and not previous.holds_back:
            is_verified = previous.full_checksum is None or (previous.is_verified and previous.inode == stat.st_ino)
            return self._move_cursor(key, replace(previous, inode=stat.st_ino, is_verified=is_verified))
        if file is None or own_cursor is None or previous is not own_cursor:
            file = GrowingFile(path, self._loader, previous.lines if previous else 0, self._options)
        cursor = _FileCursor(stat.st_ino, stat.st_size, stat.st_mtime_ns, _compute_checksum(path, stat.st_size))
        if previous and previous.full_checksum is not None:
            full_checksum = _extend_checksum(path, previous.size, stat.st_size, previous.full_checksum)
            cursor = replace(cursor, full_checksum=full_checksum, is_verified=False)
        else:
            cursor = replace(cursor, full_checksum=_extend_checksum(path, 0, stat.st_size))
        for report in file.load_new_rows(self._context.sink, final=self._has_settled(stat)):
            self._move_cursor(key, replace(cursor, lines=file.completed_line_count))
            yield SyncStep(lag, report)
        current_stat = path.stat()
        was_replaced = not cursor.matches_stat(current_stat) and not cursor.is_prefix_of(path, current_stat)
        if was_replaced:
            return self._move_cursor(key, None)
        self._move_cursor(
            key, replace(cursor, lines=file.completed_line_count, is_read=True, holds_back=file.has_partial_row)
        )
        if file.has_partial_row:
            self._warn_once(key, f"{path} ends in an unfinished row, which waits for its line ending or for --settle.")
        self._open_files[key] = file
        if len(self._open_files) > _MAX_OPEN_FILES:
            del self._open_files[next(iter(self._open_files))]
        return None

    def _move_cursor(self, key: str, cursor: _FileCursor | None) -> None:
        self._context.node.set_cursor(key, cursor)
        if cursor:
            self._cursors[key] = cursor
        else:
            self._cursors.pop(key, None)

    def _warn_once(self, key: str, message: str) -> None:
        if self._last_warnings.get(key) != message:
            self._last_warnings[key] = message
            log.warning("%s", message)


def _compute_checksum(path: Path, size: int) -> int:
    """Return the CRC-32 of the first `size` bytes or, in a large file, of their head and tail."""
    with path.open("rb") as file:
        head = file.read(min(size, _CHECKSUM_HEAD_BYTES))
        file.seek(start := max(size - _CHECKSUM_TAIL_BYTES, 0))
        return zlib.crc32(file.read(size - start), zlib.crc32(head))


def _extend_checksum(path: Path, start: int, end: int, checksum: int = 0) -> int:
    """Return the CRC-32 of the file's first `end` bytes, given the `checksum` of its first `start` bytes."""
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(min(end - file.tell(), _CHUNK_BYTES)):
            checksum = zlib.crc32(chunk, checksum)
    return checksum

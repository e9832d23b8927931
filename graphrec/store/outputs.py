"""Files that the user names as output. One overwrites only an earlier output of the same kind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from graphrec.errors import InputError
from graphrec.store.files import open_atomic_file

_PREFIX_BYTES = 1 << 20


@dataclass(frozen=True)
class OutputKind:
    """A type of file that graphrec writes, and the test that recognizes an existing one by its content."""

    description: str
    matches: Callable[[Path], bool]
    """May raise `ValueError` for a file that it cannot parse."""

    def check_target(self, path: Path) -> None:
        """Raise `InputError` unless `path` is new, empty, a stream, or an earlier output of this kind."""
        with _translate_os_errors(path):
            if not path.parent.is_dir():
                raise InputError(f"Cannot write {path}: there is no directory {path.parent}.")
            if path.exists() and not _is_stream(path) and not self._is_replaceable(path):
                raise InputError(
                    f"{path} exists and is not {self.description}, so it is not overwritten. "
                    "Name another file, or remove it first."
                )

    @contextmanager
    def open_output(self, path: Path) -> Iterator[Path]:
        """Yield a temporary file that atomically replaces `path` if the block succeeds. Symbolic links are followed."""
        self.check_target(path)
        with _translate_os_errors(path):
            if _is_stream(path):
                yield path
                return
            with open_atomic_file(path.resolve()) as temporary_file:
                yield temporary_file
                self.check_target(path)  # The file may have been created while the block ran.

    def _is_replaceable(self, path: Path) -> bool:
        try:
            return path.is_file() and (path.stat().st_size == 0 or self.matches(path))
        except ValueError:
            return False


def read_prefix(path: Path) -> bytes:
    """Return the first MiB of a file."""
    with path.open("rb") as file:
        return file.read(_PREFIX_BYTES)


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


@contextmanager
def _translate_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error

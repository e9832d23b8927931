"""A home's `strategies` directory, in which the file NAME.cypher is the strategy NAME, and the packaged examples."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from graphrec.errors import InputError, NotFoundError
from graphrec.learning.strategy_error import StrategyError
from graphrec.resources import CYPHER_DIRECTORY
from graphrec.store.user_queries import UserQuery

_SUFFIX = ".cypher"
_NAME = re.compile(r"\w[\w .+-]{0,59}")
_EXAMPLE_DIRECTORY = CYPHER_DIRECTORY / "strategies"


@dataclass(frozen=True)
class CypherFiles:
    """The files in `directory`. Each call looks at the disk, so an edit or a deletion counts at once."""

    directory: Path

    @classmethod
    def from_home(cls, home_directory: Path) -> CypherFiles:
        """Return the files of the home at `home_directory`."""
        return cls(home_directory / "strategies")

    def list_names(self) -> list[str]:
        """Return the sorted names of the files, including those that `find_name_fault` rejects."""
        return sorted(path.stem for path in self.directory.glob(f"[!.]*{_SUFFIX}") if path.is_file())

    def has_strategy(self, name: str) -> bool:
        """Return True if `name` has a file, and is a valid name that no other strategy has."""
        return bool(_NAME.fullmatch(name)) and self._get_path(name).is_file() and not find_name_fault(name)

    def read_query(self, name: str) -> UserQuery:
        """Return the query of a name for which `has_strategy` is True. Raise `StrategyError` if it is unreadable."""
        path = self._get_path(name)
        try:
            content = path.read_bytes()
            is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return UserQuery(name, content.decode("utf-16" if is_utf16 else "utf-8-sig"))
        except OSError as error:
            raise StrategyError(name, "its file cannot be read", f"{path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise StrategyError(name, "its file is not in UTF-8", f"Save {path} in that encoding.") from None

    def add_example(self, name: str) -> Path:
        """Copy the packaged example `name` into the directory, and return its path.

        Raise `InputError` if the file exists with other content, and `NotFoundError` for an unknown `name`.
        """
        example_names = CypherFiles(_EXAMPLE_DIRECTORY).list_names()
        if name not in example_names:
            raise NotFoundError(f"There is no example {name!r}. There are: {', '.join(example_names)}.")
        content = (_EXAMPLE_DIRECTORY / f"{name}{_SUFFIX}").read_bytes()
        path = self._get_path(name)
        try:
            self.directory.mkdir(exist_ok=True)
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"{path} differs from the example, so it is not overwritten. Rename or remove it.")
            path.write_bytes(content)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error
        return path

    def _get_path(self, name: str) -> Path:
        return self.directory / f"{name}{_SUFFIX}"


def find_name_fault(name: str) -> str | None:
    """Return why a Cypher strategy cannot have `name`, as a phrase, or None if it can."""
    from graphrec.strategies import is_built_in, list_plugin_names

    if not _NAME.fullmatch(name):
        return "a name has up to 60 letters, digits, spaces and characters of _ . + -"
    if is_built_in(name) or name in list_plugin_names():
        return "graphrec or a plug-in already uses that name"
    return None

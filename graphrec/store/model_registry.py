"""Trained models on disk: numbered directories of arrays and JSON, and a pointer file that is replaced atomically."""

import json
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from filelock import BaseFileLock, FileLock
from pydantic import TypeAdapter

from graphrec.errors import GraphrecError, InputError, NotFoundError
from graphrec.learning.strategy import Model, TrainingResult
from graphrec.store.archives import ARCHIVE_READ_ERRORS, ARCHIVE_SUFFIXES, read_archive, write_archive
from graphrec.store.files import open_atomic_file, write_atomically
from graphrec.store.model_health import ModelHealth

FORMAT = 4
_RETAINED_VERSION_COUNT = 10
"""How many of the latest versions stay on disk, in addition to the serving one."""
_LEASE_TIMEOUT_SECONDS = 60
_STAGING_DIRECTORY_NAME = re.compile(r"unfinished-[a-z0-9_]{8}")
_LEASE_NAME = re.compile(r"(\d+|None)-[0-9a-f]{32}")
_MIGRATION_ERROR_FILE = ".migration-error"
"""In a version's directory. Backups omit hidden files, so a restored version is migrated again."""


class _NewerFormatError(GraphrecError):
    """A model is intact, but was written by a newer graphrec."""


@dataclass(frozen=True)
class CatalogueManifest:
    """The models of one version for one catalogue: the games, or one game's props."""

    game: str | None
    """None for the games themselves."""
    files: dict[str, str]
    """By strategy name, the stem of its two files."""
    notes: tuple[str, ...] = ()
    validation: float | None = None
    horizon: int | None = None
    """In microseconds."""
    errors: dict[str, str] = field(default_factory=dict)
    """By name, the error of each plug-in whose latest training failed."""


@dataclass(frozen=True)
class ModelVersion:
    """The manifest of one stored version. Its fields are those of `manifest.json`."""

    number: int
    trained_at: int
    """In microseconds since the epoch."""
    events: int
    seconds: float
    parts: tuple[CatalogueManifest, ...] = ()
    held_back: str | None = None
    """Why it was not promoted, if it was not."""
    format: int = field(default=FORMAT)

    @property
    def is_outdated(self) -> bool:
        """Whether its files have an earlier format. They cannot be loaded, so the version must be retrained."""
        return self.format < FORMAT

    def find_part(self, game: str | None) -> CatalogueManifest | None:
        """Return the entry for the props of `game`, or with None for the games. Return None if there is no entry."""
        return next((part for part in self.parts if part.game == game), None)


@dataclass(frozen=True)
class VersionSelection:
    """The number of the serving version, and if that is not the promoted version, the fault of the latter."""

    number: int | None
    fault: str | None = None


_MANIFEST = TypeAdapter(ModelVersion)


class ModelRegistry:
    """The stored versions of a home's model, and which of them serves. Safe to share between processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._health = ModelHealth(path / "verified")

    def read_pointer(self) -> bytes | None:
        """Return the contents of the `serving` file: None if there is none, and empty if it cannot be read."""
        try:
            return (self.path / "serving").read_bytes()
        except FileNotFoundError:
            return None
        except OSError:
            return b""

    def select_version(self) -> VersionSelection:
        """Return the promoted version, or if it or the pointer is damaged, the last intact one that has served."""
        pointer = self.read_pointer()
        if pointer is None:
            return VersionSelection(None)
        promoted = _parse_number(pointer)
        fault = self._describe_invalid_pointer() if promoted is None else self.find_fault(promoted)
        if not fault:
            return VersionSelection(promoted)
        earlier = (number for number in reversed(self._read_history()) if promoted is None or number < promoted)
        fallback = next((number for number in earlier if not self.find_fault(number)), None)
        self._health.log_fault(fault, promoted, fallback)
        return VersionSelection(fallback, fault)

    def find_fault(self, number: int) -> str | None:
        """Return why a version is missing or damaged, or None. One of an earlier or a newer format is not damaged."""

        def load_all() -> None:
            try:
                version = self.read_version(number)
            except _NewerFormatError:
                return
            if version.is_outdated:
                return
            for part in version.parts:
                for stem in part.files.values():
                    self.load_model(number, part.game, stem)

        return self._health.find_fault(self.get_version_directory(number), load_all)

    def find_latest_intact(self) -> ModelVersion | None:
        """Return the newest version that loads, whether or not it serves."""
        current_versions = (version for version in reversed(self.list_versions()) if not version.is_outdated)
        return next((version for version in current_versions if not self.find_fault(version.number)), None)

    def get_serving_number(self) -> int | None:
        """Return the number of the serving version, or None if no version serves."""
        return self.select_version().number

    def get_serving_version(self) -> ModelVersion | None:
        """Return the manifest of the serving version, which may be outdated, or None if no version serves."""
        number = self.get_serving_number()
        return None if number is None else self.read_version(number)

    def list_versions(self) -> list[ModelVersion]:
        """Return the manifests that can be read, oldest first."""
        versions = []
        for number in self._list_numbers():
            with suppress(GraphrecError):
                versions.append(self.read_version(number))
        return versions

    def read_version(self, number: int) -> ModelVersion:
        """Return a version's manifest. Raise `GraphrecError` if it is missing, damaged or of a newer format."""
        try:
            manifest = json.loads((self.get_version_directory(number) / "manifest.json").read_bytes())
            if manifest["format"] > FORMAT:
                raise _NewerFormatError(
                    f"Model {number} has format {manifest['format']}, and this graphrec reads up to {FORMAT}. "
                    "Upgrade graphrec."
                )
            return replace(_MANIFEST.validate_python(manifest), number=number)
        except FileNotFoundError as error:
            raise NotFoundError(f"There is no model {number}. `graphrec models list` shows them.") from error
        except ARCHIVE_READ_ERRORS as error:
            raise _build_damage_error(number, error) from error

    def load_model(self, number: int, game: str | None, stem: str) -> Model:
        """Return the model in the files `stem` of a version, which ranks the props of `game`, or with None games."""
        # Importing these registers every type that the catalogue's models may hold.
        import_module("graphrec.similarity.model")
        import_module("graphrec.plugins.model")
        import_module("graphrec.learning.demand.baseline")
        import_module("graphrec.games.registry" if game is None else "graphrec.props.registry")
        try:
            model: Model = read_archive(self.get_version_directory(number) / stem)
            if not callable(model.bind_items):
                raise TypeError(f"{stem}.json does not describe a model")
        except ARCHIVE_READ_ERRORS as error:
            self._health.invalidate_stamp(self.get_version_directory(number))
            raise _build_damage_error(number, error) from error
        return model

    def add_version(
        self,
        version: ModelVersion,
        trained: Mapping[str | None, TrainingResult],
        base_version: ModelVersion | None = None,
    ) -> ModelVersion:
        """Store `trained`, by catalogue, under the next number, and return `version` with that number and its parts.

        The models of `base_version` that `trained` does not replace are copied. The oldest versions are deleted.
        """
        with self._lock_for_writing():
            for abandoned_directory in self.path.glob("unfinished-*"):
                if _STAGING_DIRECTORY_NAME.fullmatch(abandoned_directory.name):
                    shutil.rmtree(abandoned_directory)
            staging_directory = Path(tempfile.mkdtemp(prefix="unfinished-", dir=self.path))
            base_games = [part.game for part in base_version.parts] if base_version else []
            parts = tuple(
                self._write_part(staging_directory, index, game, trained.get(game, TrainingResult({})), base_version)
                for index, game in enumerate(dict.fromkeys([*base_games, *trained]))
            )
            version = replace(version, number=self._get_next_number(), parts=parts)
            _write_manifest(staging_directory, version)
            staging_directory.rename(self.get_version_directory(version.number))
            self._delete_old_versions()
        return version

    def promote_version(self, number: int | None) -> None:
        """Make version `number` the serving one. With None, no model serves."""
        with self._lock_for_writing():
            if number is None:
                (self.path / "serving").unlink(missing_ok=True)
                return
            self.read_version(number)
            history = [earlier for earlier in self._read_history() if earlier < number][-_RETAINED_VERSION_COUNT:]
            write_atomically(self.path / "history", " ".join(map(str, [*history, number])))
            write_atomically(self.path / "serving", str(number))

    def set_rejection_reason(self, number: int, reason: str | None) -> ModelVersion:
        """Store why a version is not promoted, or with None clear that. Return the updated manifest."""
        with self._lock_for_writing():
            version = replace(self.read_version(number), held_back=reason)
            _write_manifest(self.get_version_directory(number), version)
        return version

    def read_migration_error(self, number: int) -> str | None:
        """Return the message with which retraining an outdated version failed, or None if it has not failed."""
        try:
            return (self.get_version_directory(number) / _MIGRATION_ERROR_FILE).read_text("utf-8", errors="replace")
        except OSError:
            return None

    def write_migration_error(self, number: int, message: str) -> None:
        """Record that retraining an outdated version failed, if the disk allows it."""
        with suppress(OSError):
            write_atomically(
                self.get_version_directory(number) / _MIGRATION_ERROR_FILE, message.encode(errors="replace")
            )

    def acquire_lease(self, number: int | None) -> BaseFileLock:
        """Return a held lock that marks a version as in use by a server. The OS releases it if the server dies."""
        lease = FileLock(self.path / "leases" / f"{number}-{uuid.uuid4().hex}", thread_local=False)
        lease.acquire()
        return lease

    def wait_for_servers(self, number: int) -> None:
        """Wait until no server has a lease on a version other than `number`, for up to a minute for each lease."""
        for path in self.path.glob("leases/*"):
            if _LEASE_NAME.fullmatch(path.name) and not path.name.startswith(f"{number}-"):
                with suppress(OSError):
                    with FileLock(path, timeout=_LEASE_TIMEOUT_SECONDS):
                        pass
                    path.unlink()

    def import_version(self, directory: Path) -> int:
        """Move in a version's directory from the same filesystem, and return the number that it is given."""
        try:
            version = _MANIFEST.validate_json((directory / "manifest.json").read_bytes())
        except ARCHIVE_READ_ERRORS as error:
            raise InputError("The model's manifest.json is missing or damaged.") from error
        with self._lock_for_writing():
            number = self._get_next_number()
            _write_manifest(directory, replace(version, number=number))
            directory.rename(self.get_version_directory(number))
        return number

    def get_version_directory(self, number: int) -> Path:
        """Return the directory of version `number`, whether or not it exists."""
        return self.path / f"{number:06d}"

    @contextmanager
    def _lock_for_writing(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / "lock"):
                yield
        except OSError as error:
            raise GraphrecError(
                f"Cannot write to {self.path}: {error.strerror}. The last model still serves."
            ) from error

    def _describe_invalid_pointer(self) -> str:
        return f"{self.path / 'serving'} does not name a model. Run `graphrec train` or `graphrec models rollback`."

    def _list_numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.path.glob("[0-9]" * 6))

    def _get_next_number(self) -> int:
        return max(self._list_numbers(), default=0) + 1

    def _delete_old_versions(self) -> None:
        old_numbers = {version.number for version in self.list_versions()[:-_RETAINED_VERSION_COUNT]}
        for number in old_numbers - {self.get_serving_number()}:
            shutil.rmtree(self.get_version_directory(number))
            self._health.invalidate_stamp(self.get_version_directory(number))

    def _read_history(self) -> list[int]:
        """Return the versions that have served and were not rolled back, oldest first.

        Without a readable record of them, return those that were not held back.
        """
        with suppress(OSError, ValueError):
            numbers = [int(word) for word in (self.path / "history").read_bytes().split()]
            if numbers:
                return numbers
        promoted = _parse_number(self.read_pointer() or b"")
        candidates = [version.number for version in self.list_versions() if not version.held_back]
        return [number for number in candidates if promoted is None or number <= promoted]

    def _write_part(
        self,
        staging_directory: Path,
        index: int,
        game: str | None,
        trained: TrainingResult,
        base_version: ModelVersion | None,
    ) -> CatalogueManifest:
        base_part = base_version.find_part(game) if base_version else None
        base_files = base_part.files if base_part else {}
        files = {name: f"{index}-{name}" for name in [*base_files, *trained.models]}
        for name, stem in files.items():
            if name in trained.models:
                write_archive(staging_directory / stem, trained.models[name])
            elif base_version:
                for suffix in ARCHIVE_SUFFIXES:
                    with open_atomic_file(staging_directory / (stem + suffix)) as destination:
                        shutil.copyfile(
                            self.get_version_directory(base_version.number) / (base_files[name] + suffix), destination
                        )
        base_errors = base_part.errors if base_part else {}
        errors = {name: error for name, error in base_errors.items() if name not in trained.models} | dict(
            trained.errors
        )
        if base_part and "default" not in trained.models:
            stale_notes = set(base_errors.values()) - set(errors.values())
            notes = (note for note in base_part.notes + trained.notes if note not in stale_notes)
            return replace(base_part, files=files, notes=tuple(dict.fromkeys(notes)), errors=errors)
        return CatalogueManifest(game, files, trained.notes, trained.validation_ndcg, trained.horizon, errors)


def _write_manifest(directory: Path, version: ModelVersion) -> None:
    write_atomically(directory / "manifest.json", _MANIFEST.dump_json(version, indent=2))


def _parse_number(text: bytes) -> int | None:
    return int(text) if re.fullmatch(rb"\s*\d{1,9}\s*", text) else None


def _build_damage_error(number: int, error: Exception) -> GraphrecError:
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    return GraphrecError(
        f"Model {number} cannot be read ({cause}). Run `graphrec train` or `graphrec models rollback`."
    )

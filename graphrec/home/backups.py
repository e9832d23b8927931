"""Backing up the local graph, the serving model and the Cypher strategies, and restoring them."""

import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from graphrec.errors import GraphrecError, InputError, UnavailableError
from graphrec.home.home import Home
from graphrec.progress import ignore_progress
from graphrec.store.backup_file import BACKUP, DATABASE_FILES, DUMP, MODEL, STRATEGIES, extract_backup, write_backup
from graphrec.store.erasure import Tombstone, apply_tombstones
from graphrec.store.erasure_log import ErasureLog, LoggedTombstones, read_graph_tombstones, select_missing_tombstones
from graphrec.store.server.paths import DATABASE

log = logging.getLogger(__name__)

_STAGING_DIRECTORY = ".restore-staging"
_STAGING_PAGE_CACHE_MB = 256
_CONNECT_TIMEOUT_SECONDS = 10


def create_backup(home: Home, file: Path) -> None:
    """Write the graph, the serving model and the Cypher strategies to `file`.

    Neo4j is stopped meanwhile, since Community Edition has no online backup.
    """
    server = home.server
    BACKUP.check_target(file)
    home.open_connection().close()  # Refuses a graph of a newer format, which the manifest would mislabel.
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=home.path) as temporary_directory:
        home.progress("Copying the graph")
        dump = Path(temporary_directory, DUMP)
        server.dump_database(dump)
        write_backup(file, {DUMP: dump, **_list_model_files(home), **_list_strategy_files(home.path)})


def restore_backup(home: Home, file: Path) -> Path | None:
    """Replace the graph and the serving model. Return the backup taken of them first, or None if there was no graph.

    Erasures are applied to a staging copy, so even an interrupted restore leaves no erased player in the home's graph.
    """
    server = home.server
    erasure_log = ErasureLog(home.path)
    with erasure_log.acquire_lock(), _open_staging_home(home) as staging:
        logged = erasure_log.read_tombstones()
        extract_backup(file, staging.path)
        has_graph = any(home.path.glob(f"{DATABASE_FILES}*/*/{DATABASE}"))  # `data.old` after an interrupted swap
        graph_tombstones = _read_current_tombstones(home) if has_graph else []
        _prepare_dump(staging, _merge_tombstones(erasure_log, logged, graph_tombstones or []), home)
        previous = None
        try:
            if has_graph:
                server.stop()  # No write may be acknowledged between the backup and the replacement.
                previous = _back_up_current(home, staging.path, is_readable=graph_tombstones is not None)
            home.progress("Restoring the graph")
            server.load_dump(staging.path / DUMP)
        except GraphrecError:
            if has_graph and graph_tombstones is not None:
                server.start()
            raise
        home.models.promote_version(_import_model(home, staging.path / MODEL))
        _restore_strategy_files(home, staging.path)
    with closing(home.open_connection()) as restored:
        restored.execute_write(lambda transaction: transaction.run_update("write/new_epoch"))
    return previous


def discard_abandoned_restore(home: Home) -> None:
    """Stop the staging server, and delete the staging files, that a killed restore left behind."""
    if (home.path / _STAGING_DIRECTORY).exists():
        with suppress(UnavailableError), ErasureLog(home.path).acquire_lock(timeout_seconds=0):
            _discard_staging_home(_create_staging_home(home))


def _create_staging_home(home: Home) -> Home:
    changes = {"home": home.path / _STAGING_DIRECTORY, "neo4j_page_cache_mb": _STAGING_PAGE_CACHE_MB}
    return Home(home.settings.model_copy(update=changes), ignore_progress, _CONNECT_TIMEOUT_SECONDS)


def _discard_staging_home(staging: Home) -> None:
    staging.server.stop()
    shutil.rmtree(staging.path, ignore_errors=True)


@contextmanager
def _open_staging_home(home: Home) -> Iterator[Home]:
    """Yield an empty home inside `home`. Its Neo4j has its own password, so no client of `home` can read it."""
    _discard_staging_home(_create_staging_home(home))
    staging = _create_staging_home(home)
    try:
        yield staging
    finally:
        _discard_staging_home(staging)


def _read_current_tombstones(home: Home) -> list[Tombstone] | None:
    """Return the tombstones of the home's graph, or None if it cannot be opened."""
    try:
        with closing(home.open_connection(_CONNECT_TIMEOUT_SECONDS)) as graph:
            return read_graph_tombstones(graph)
    except GraphrecError:
        return None


def _merge_tombstones(
    erasure_log: ErasureLog, logged: LoggedTombstones, graph_tombstones: Sequence[Tombstone]
) -> list[Tombstone]:
    """Return the tombstones of both the log and the graph, having added to the log those that it lacks."""
    if logged.corrupt_lines and not graph_tombstones:
        raise InputError(
            f"Line {logged.corrupt_lines[0]} of {erasure_log.path} is damaged, and the current graph has no erasure "
            "marks to replace it, so a restore could bring an erased player back. The graph is unchanged. "
            "Restore that file; or delete the line, and erase that player again after the restore."
        )
    timed_hashes = {tombstone.hash for tombstone in (*logged.tombstones, *graph_tombstones)}
    recovered = [tombstone for tombstone in logged.untimed_tombstones if tombstone.hash not in timed_hashes]
    missing = select_missing_tombstones([*graph_tombstones, *recovered], logged.tombstones)
    erasure_log.append_tombstones(missing)
    return [*logged.tombstones, *missing]


def _prepare_dump(staging: Home, tombstones: Sequence[Tombstone], home: Home) -> None:
    """Leave in `staging` a dump of the extracted graph with `tombstones` applied."""
    dump = staging.path / DUMP
    if dump.exists():
        if not tombstones:
            return
        staging.server.load_dump(dump)
    home.progress("Applying erasures to the backup")
    try:
        with closing(staging.open_connection()) as graph:
            apply_tombstones(graph, tombstones)
    except GraphrecError as error:
        raise InputError(
            f"The graph in the backup cannot be opened. The current graph is unchanged. {error}"
        ) from error
    staging.server.stop()
    staging.server.dump_database(dump)


def _back_up_current(home: Home, temporary_directory: Path, is_readable: bool) -> Path:
    """Back up the stopped database into the home: as a dump if Neo4j can make one, and otherwise as its files."""
    home.progress("Backing up the current graph")
    dump = temporary_directory / "current.dump"
    if is_readable:
        with suppress(GraphrecError):
            home.server.dump_database(dump)
    file = home.path / "backups" / f"before-restore-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.zip"
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. The graph is unchanged.") from error
    write_backup(file, ({DUMP: dump} if dump.exists() else _list_database_files(home)) | _list_model_files(home))
    return file


def _list_database_files(home: Home) -> dict[str, Path]:
    """Return the graph's store files and transaction logs, by their names in a backup."""
    files = (home.path / DATABASE_FILES).glob(f"*/{DATABASE}/**/*")
    return {file.relative_to(home.path).as_posix(): file for file in sorted(files) if file.is_file()}


def _list_model_files(home: Home) -> dict[str, Path]:
    number = home.models.get_serving_number()
    files = () if number is None else sorted(home.models.get_version_directory(number).glob("[!.]*"))
    return {f"{MODEL}/{file.name}": file for file in files}


def _list_strategy_files(directory: Path) -> dict[str, Path]:
    """Return the Cypher strategies of the home at `directory`, by their names in a backup."""
    files = sorted((directory / STRATEGIES).glob("*.cypher"))
    return {f"{STRATEGIES}/{file.name}": file for file in files if file.is_file()}


def _restore_strategy_files(home: Home, backup_directory: Path) -> None:
    """Copy the backup's Cypher strategies into `home`. A file that differs is kept, and the backup's put beside it."""
    for name, file in _list_strategy_files(backup_directory).items():
        target = home.path / name
        try:
            if target.exists() and target.read_bytes() != file.read_bytes():
                target = target.with_name(f"{file.name}.restored")
                log.warning("%s differs from the backup's, and stays in use. The backup's is %s.", name, target)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
        except OSError as error:  # The graph has been replaced, so the restore must go on.
            log.warning("The backup's %s was not restored: %s.", name, error.strerror)


def _import_model(home: Home, directory: Path) -> int | None:
    """Return the number under which the backup's model is stored, or None if it has no readable manifest."""
    try:
        return home.models.import_version(directory) if directory.exists() else None
    except InputError as error:
        log.warning("%s No model serves until `graphrec train`.", error)
        return None

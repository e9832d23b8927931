"""A wrapper of `neo4j-admin`, which operates on the files of a stopped server."""

import secrets
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from graphrec.errors import DiskFullError, InputError
from graphrec.store.disk import mentions_disk_full
from graphrec.store.files import open_atomic_file
from graphrec.store.server.failure import extract_failure_cause
from graphrec.store.server.java import Java, build_java_environment
from graphrec.store.server.paths import DATABASE, ServerPaths

_SKIP_CHECKS_OPTIONS = (
    "--check-graph=false",
    "--check-indexes=false",
    "--check-counts=false",
    "--check-property-owners=false",
)


@dataclass(frozen=True)
class AdminTool:
    """The `neo4j-admin` commands for the server directory `paths`."""

    java: Java
    paths: ServerPaths

    def reset_password(self) -> None:
        """Reset the credentials to a random password. Its file is written last, so an interrupted call is repeated."""
        self.paths.delete_credentials()
        with open_atomic_file(self.paths.password_file) as temporary_file:
            temporary_file.write_text(secrets.token_hex(16))
            self._run_tool("set its password", "dbms", "set-initial-password", f"@{temporary_file}")

    def dump_database(self, temporary_file: Path) -> None:
        """Dump the database to `temporary_file`, which must come from `open_atomic_file`.

        The tool chooses the file name, so it writes into the same directory, and the result is renamed.
        """
        self._run_tool("write the backup", "database", "dump", DATABASE, f"--to-path={temporary_file.parent}")
        dump_file = temporary_file.with_name(f"{DATABASE}.dump")
        shutil.copymode(temporary_file, dump_file)
        dump_file.replace(temporary_file)

    def load_dump(self, archive: IO[bytes]) -> None:
        """Load the dump in `archive`, then open the store, which fails if another version or edition wrote it."""
        self._run_tool(
            "read the file as a complete, undamaged backup", "database", "load", DATABASE, "--from-stdin", stdin=archive
        )
        self._run_tool("open the database in the backup", "database", "check", DATABASE, *_SKIP_CHECKS_OPTIONS)

    def _run_tool(self, purpose: str, *arguments: str, stdin: IO[bytes] | int = subprocess.DEVNULL) -> None:
        root, conf = self.paths.root, self.paths.conf_file
        conf.touch()
        result = subprocess.run(
            self.java.build_command("org.neo4j.cli.AdminTool", *arguments, "--verbose"),
            cwd=root,
            env=build_java_environment() | {"NEO4J_HOME": str(root), "NEO4J_CONF": str(conf.parent)},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode and mentions_disk_full(result.stdout):
            raise DiskFullError(f"Disk full. Neo4j could not {purpose}. Free some space, then try again.")
        if result.returncode:
            raise InputError(
                f"Neo4j could not {purpose}: {extract_failure_cause(result.stdout)}. The graph is unchanged."
            )

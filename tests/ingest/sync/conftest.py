import logging
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.support.mariadb import start_mariadb_server
from tests.support.postgres import PASSWORD, start_postgres_server

MARIADB_PASSWORD = "mariadb-test-password"


@pytest.fixture(autouse=True)
def _restore_log_handlers(monkeypatch):
    """Restore the root logger's handlers, which a command run in the test process replaces."""
    monkeypatch.setattr(logging.root, "handlers", logging.root.handlers.copy())


@pytest.fixture(scope="session")
def postgres_url():
    with start_postgres_server() as url:
        yield url


@pytest.fixture
def postgres(postgres_url, monkeypatch):
    """The URL of an empty database, without its password, and a function that runs SQL in it."""
    monkeypatch.setenv("GRAPHREC_SQL_PASSWORD", PASSWORD)
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield postgres_url.replace(f":{PASSWORD}", ""), connection.execute


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "game data.db", isolation_level=None)) as connection:
        yield f"sqlite:///{tmp_path}/game data.db", connection.executescript


@pytest.fixture(scope="session")
def _mariadb_server():
    """Its system time zone is +09:00."""
    with start_mariadb_server("JST-9") as (port, connection):

        def execute_sql(statements):
            with connection.cursor() as cursor:
                cursor.execute(statements)
                while cursor.nextset():
                    pass

        execute_sql(f"CREATE USER reader IDENTIFIED BY '{MARIADB_PASSWORD}'; GRANT SELECT ON shop.* TO reader")
        yield f"mysql+pymysql://reader@127.0.0.1:{port}/shop", execute_sql


@pytest.fixture
def mariadb(_mariadb_server, monkeypatch):
    """The URL of an empty database, and a function that runs SQL in it."""
    monkeypatch.setenv("GRAPHREC_SQL_PASSWORD", MARIADB_PASSWORD)
    url, execute_sql = _mariadb_server
    execute_sql("DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop")
    return url, execute_sql

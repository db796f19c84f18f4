"""A PostgreSQL database as declared state, with a database of its own for each trial."""

import contextlib
import functools
import gc
import getpass
import importlib
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from symrepl._engine.hooks.escapes import Lead, Led
from symrepl._state.objects import StateError
from symrepl._state.store import PREFIX, ROWS

KIND = "postgresql/"
_OWN = "symrepl_"
_COPY = f"{_OWN}trial_"
_DUMP = "dump.sql"
_ROWS_FOLLOW = re.compile(rb"^-- symrepl: (\S+) (COPY .*)\n", re.MULTILINE)
_LOCK_SECONDS = 2
_DUMP_SECONDS = 120
_MAX_BYTES = 1 << 30
_OTHER_DRIVERS = ("asyncpg", "pg8000", "adbc_driver_postgresql")


class Postgres:
    """The database at this address, or in this libpq connection string, for programs that use psycopg 2 or 3.

    It needs `pg_dump` on the PATH. A trial needs the right to create databases.
    """

    def __init__(self, address: str) -> None:
        self._real = _parsed(re.sub(r"^postgresql\+\w+:", "postgresql:", address))
        self._database = self._in_use = _database_of(self._real)
        self.name = KIND + self._database
        self._is_empty = False
        Led.declared[self.name] = self._is_asked_for

    def version(self) -> object:
        """It moves with each transaction that writes anywhere on the server."""
        with contextlib.closing(self._connect(self._in_use)) as connection:
            return self._in_use, _run(connection, "SELECT txid_current_snapshot()::text")

    def save(self, folder: Path) -> None:
        with contextlib.closing(self._connect(self._in_use)) as connection:
            if _run(connection, "SELECT pg_database_size(current_database())")[0][0] > _MAX_BYTES:
                raise StateError(f"{self.name} holds over {_MAX_BYTES >> 30} GiB")
        options = self._real | {"dbname": self._in_use}
        secret = {"PGPASSWORD": options.pop("password")} if "password" in options else {}
        quoted = " ".join(f"{key}='" + re.sub(r"['\\]", r"\\\g<0>", value) + "'" for key, value in options.items())
        flags = ["--no-owner", "--no-privileges", "--no-password", "--no-subscriptions", "--encoding=UTF8"]
        command = ["pg_dump", *flags, f"--lock-wait-timeout={_LOCK_SECONDS}s", f"--file={folder / 'all'}", quoted]
        ran = subprocess.run(command, env=os.environ | secret, capture_output=True, timeout=_DUMP_SECONDS, check=False)
        if ran.returncode:
            raise StateError(ran.stderr.decode(errors="replace").strip().partition("\n")[0])
        _split(folder / "all", folder)

    @contextlib.contextmanager
    def private_copy(self) -> Iterator[None]:
        """A copy lives as long as a session with its name, so one whose trial was killed is dropped by the next."""
        _require_no_connection(self._database)
        name = _COPY + os.urandom(8).hex()
        with contextlib.closing(self._connect(self._database, name)) as owner:
            unowned = "datname NOT IN (SELECT application_name FROM pg_stat_activity WHERE application_name > '')"
            own = f"datname ~ '^{_COPY}[0-9a-f]{{16}}$' AND pg_get_userbyid(datdba) = current_user"
            for (abandoned,) in _run(owner, f"SELECT datname FROM pg_database WHERE {own} AND {unowned}"):
                with contextlib.suppress(_driver().Error):
                    _run(owner, f"DROP DATABASE IF EXISTS {abandoned} WITH (FORCE)")
            like = (
                "format('ENCODING %L LC_COLLATE %L LC_CTYPE %L', pg_encoding_to_char(encoding), datcollate, datctype)"
            )
            ((settings,),) = _run(owner, f"SELECT {like} FROM pg_database WHERE datname = current_database()")
            _run(owner, f"CREATE DATABASE {name} TEMPLATE template0 {settings}")
            self._in_use, self._is_empty = name, True
            try:
                with Led.by(self._lead, self._real.get("host", "")):
                    yield
            finally:
                self._in_use = self._database
                _run(owner, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    def restore(self, folder: Path) -> None:
        if not self._in_use.startswith(_COPY):
            raise StateError("only a private copy is ever restored")
        with contextlib.closing(self._connect(self._in_use)) as connection:
            _run(connection, f"BEGIN; SET lock_timeout = '{_LOCK_SECONDS}s'; SET client_encoding = 'UTF8'")
            schemas = "SELECT quote_ident(nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'"
            drops = "".join(f"DROP SCHEMA {schema} CASCADE; " for (schema,) in _run(connection, schemas))
            # Before version 15, only a superuser may drop `public`, which a new database has no need of.
            clear, self._is_empty = "SELECT 1;" if self._is_empty else f"{drops}CREATE SCHEMA public;", False
            first, *rest = _ROWS_FOLLOW.split((folder / _DUMP).read_bytes())
            _run(connection, f"{clear} {first.decode()}")
            for file, copy, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
                _copy_in(connection.cursor(), copy.decode(), folder / Path(file.decode()).name)
                _run(connection, f"SELECT 1; {after.decode()}")
            _run(connection, "COMMIT")

    def _lead(self, args: Any, kwargs: Any) -> Any:
        others = {key: value for key, value in kwargs.items() if key != "database"}
        return others | {"dbname": self._in_use} if _asked(args, kwargs) in (self._database, self._in_use) else None

    def _is_asked_for(self, args: Any, kwargs: Any) -> bool:
        with contextlib.suppress(StateError):
            return _asked(args, kwargs) == self._database
        return False

    def _connect(self, database: str, application: str = f"{_OWN}state") -> Any:
        options = {"connect_timeout": 10, **self._real, "dbname": database, "application_name": application}
        with Led.unseen():
            connection = _driver().connect(**options)
        connection.autocommit = True
        return connection


def awaiting(name: str, adopt: Callable[[Postgres], None]) -> Lead:
    """For a program that connects as it is imported, before it has declared its state."""

    def lead(args: Any, kwargs: Any) -> None:
        if KIND + _asked(args, kwargs) == name:
            store = Postgres(f"dbname={_asked(args, kwargs)!r}")
            store._real = _options(args, kwargs)
            adopt(store)

    return lead


def require_known_drivers(names: Collection[str]) -> None:
    if any(name.startswith(PREFIX + KIND) for name in names):
        for driver in filter(sys.modules.__contains__, _OTHER_DRIVERS):
            raise StateError(f"The program uses {driver}, which would reach the real database. Use psycopg.")


def _require_no_connection(database: str) -> None:
    homes = {"psycopg2.extensions": "connection", "psycopg": "BaseConnection"}
    kinds = tuple(getattr(sys.modules[home], kind) for home, kind in homes.items() if home in sys.modules)
    for each in gc.get_objects():
        if issubclass(type(each), kinds) and not each.closed and each.info.dbname == database:
            raise StateError("this process has a connection open to the real one. Close it, or replay with the command")


@functools.cache
def _driver() -> Any:
    """The program's own, if it has imported one."""
    names = sorted(("psycopg2", "psycopg"), key=lambda name: name not in sys.modules)
    if found := next(filter(importlib.util.find_spec, names), None):
        return importlib.import_module(found)
    raise StateError("PostgreSQL as state needs a driver. Install it with: pip install 'psycopg[binary]'")


def _parsed(address: str) -> dict[str, str]:
    driver = _driver()
    try:
        parse = driver.extensions.parse_dsn if driver.__name__ == "psycopg2" else driver.conninfo.conninfo_to_dict
        return dict(parse(address))
    except driver.Error:  # Its text may quote the password.
        raise StateError("That is no PostgreSQL address. Write postgresql://USER@HOST/DATABASE.") from None


def _options(args: Any, kwargs: Any) -> dict[str, str]:
    given = next((each for each in (*args, kwargs.get("dsn"), kwargs.get("conninfo")) if isinstance(each, str)), "")
    named = {key: kwargs.get(key) for key in ("dbname", "host", "port", "user", "password", "sslmode", "service")}
    named["dbname"] = named["dbname"] or kwargs.get("database")
    return _parsed(given) | {key: str(value) for key, value in named.items() if value is not None}


def _asked(args: Any, kwargs: Any) -> str:
    return _database_of(_options(args, kwargs))


def _database_of(options: dict[str, str]) -> str:
    if "dbname" not in options and ("service" in options or "PGSERVICE" in os.environ):
        raise StateError("With PostgreSQL as state, each connection must name its database beside its service.")
    defaults = (os.environ.get("PGDATABASE"), options.get("user"), os.environ.get("PGUSER"))
    return next(filter(None, (options.get("dbname"), *defaults)), None) or getpass.getuser()


def _run(connection: Any, sql: str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []


def _copy_in(cursor: Any, statement: str, file: Path) -> None:
    with cursor, file.open("rb") as rows:
        if hasattr(cursor, "copy_expert"):
            cursor.copy_expert(statement, rows)
            return
        with cursor.copy(statement) as copy:
            while block := rows.read(1 << 20):
                copy.write(block)


def _split(dump: Path, folder: Path) -> None:
    """Each table's rows go into a file of their own, so that a table which is as it was is stored once."""
    with dump.open("rb") as lines, (folder / _DUMP).open("wb") as rest:
        has_rows = False
        for line in lines:
            has_rows |= line.startswith(b"-- Data for Name: ")
            if has_rows and (table := re.match(rb'COPY (?:public\.)?((?:"[^"]*"|[^ "])+) .*FROM stdin;', line)):
                name = quote(table[1].replace(b'"', b""), safe="") + ROWS
                rest.write(b"-- symrepl: %b %b" % (name.encode(), line))
                with (folder / name).open("xb") as rows:
                    rows.writelines(iter(lines.__next__, b"\\.\n"))
                has_rows = False
            elif not line.startswith((b"\\restrict ", b"\\unrestrict ")):
                rest.write(line)
    dump.unlink()

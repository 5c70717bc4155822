"""All the SQL: a user's query under conditions on its cursor, in short transactions that cannot write."""

import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, SQLAlchemyError

from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.text import listing
from mccmon.settings.sql import SqlSettings
from mccmon.sources.files.options import letters

Chunk: TypeAlias = tuple[list[str], Sequence[Sequence[Any]]]
"""The names of the columns, and some rows."""
Condition: TypeAlias = sa.ColumnElement[bool]

_CHUNK = 10_000
_EVERY_COLUMN = sa.literal_column("*", sa.types.NULLTYPE)
_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}
_EXTRAS = {"psycopg": "'mccmon[postgresql]'", "pymysql": "'mccmon[mysql]'"}
_READ_ONLY = {
    # These last for one transaction, so they leave nothing behind in a pooler's session.
    "postgresql": "set transaction read only; set local datestyle = iso; set local statement_timeout = {ms}",
    "mysql": "start transaction read only",
    "sqlite": "pragma query_only = on",
}
_CONVERTED = ("bool", "int2", "int4", "int8", "float4", "float8", "numeric", "bytea", "json", "jsonb")
"""PostgreSQL's other types stay text: it is quicker, and Python cannot hold values such as `infinity`."""


class Database:
    """Raises BadInput at once for an address or a driver that can never work."""

    def __init__(self, name: str, settings: SqlSettings, timeout: float) -> None:
        self.waiting_since: float | None = None
        """Since when an answer is awaited, by `time.monotonic`. Any thread may read it."""
        self._name = name
        self._settings = settings
        self._timeout = timeout
        self._engine = self._engine_for(self._url())
        self._connection: sa.Connection
        # In `text`, a colon would start a parameter. The line break ends any comment.
        query = settings.query.strip().rstrip(";").replace(":", r"\:") + "\n"
        self._rows = sa.text(query).columns().subquery("mccmon")
        self.cursor: sa.ColumnClause[Any]
        """The cursor's column as the database spells it. It is known once connected."""

    @contextmanager
    def connected(self) -> Iterator[None]:
        """A new connection, so a restart of the database costs one poll at most. Raises Unavailable."""
        try:
            self._engine = self._engine_for(self._url())
            with self._waiting():
                self._connection = self._engine.connect()
            with self._connection:
                self.cursor = sa.column(self._cursor_name())
                yield
        except BadInput as error:
            raise Unavailable(str(error)) from None
        except SQLAlchemyError as error:
            raise Unavailable(self._explain(error)) from None

    def highest(self, where: Condition) -> Any:
        """The cursor's highest value in these rows, or None."""
        return self._value(self._select(sa.func.max(self.cursor)).where(where))

    def value_at(self, offset: int, where: Condition) -> Any:
        """The cursor's value in that row of these, or None if there are fewer."""
        select = self._select(self.cursor).where(where).order_by(self.cursor)
        return self._value(select.offset(offset).limit(1))

    def since(self, value: Any) -> Condition:
        """The rows from this cursor value on. With None, that is every row that has one."""
        return self.cursor.is_not(None) if value is None else self.cursor >= _untyped(value)

    def until(self, value: Any) -> Condition:
        return self.cursor.is_not(None) if value is None else self.cursor <= _untyped(value)

    def rows(self, where: Condition) -> Iterator[Chunk]:
        """In the cursor's order. The transaction lasts until the last chunk is taken."""
        return self._stream(self._select().where(where).order_by(self.cursor))

    def newest(self, limit: int) -> Iterator[Chunk]:
        return self._stream(self._select().order_by(self.cursor.desc()).limit(limit))

    def _cursor_name(self) -> str:
        with self._transaction():
            names = [*self._connection.execute(self._select().limit(0)).keys()]
        written = [re.sub(r":\d+$", "", name) for name in names]  # SQLite calls a second `id` `id:1`.
        if twice := [name for name in written if written.count(name) > 1]:
            raise BadInput(
                f"{self._name}: the query has several columns called `{twice[0]}`. "
                "Select only one, or rename the others with `as`."
            )
        wanted = self._settings.cursor
        alike = [name for name in names if letters(name) == letters(wanted)]
        if not alike:
            raise BadInput(
                f"{self._name}: the cursor `{wanted}` is not among the query's columns, which are "
                f"{listing(names, 30)}. Select it, or correct `cursor`."
            )
        return wanted if wanted in alike else alike[0]

    def _select(self, column: sa.ColumnElement[Any] = _EVERY_COLUMN) -> sa.Select[Any]:
        return sa.select(column).select_from(self._rows)

    def _value(self, select: sa.Select[Any]) -> Any:
        with self._transaction():
            return self._connection.scalar(select)

    def _stream(self, select: sa.Select[Any]) -> Iterator[Chunk]:
        with (
            self._transaction(),
            self._connection.execute(select.execution_options(yield_per=_CHUNK)) as result,
        ):
            for rows in result.partitions():
                self.waiting_since = time.monotonic()
                yield [*result.keys()], rows

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._waiting(), self._connection.begin() as transaction:
            if statement := _READ_ONLY.get(self._engine.dialect.name):
                self._connection.exec_driver_sql(statement.format(ms=math.ceil(self._timeout * 1000)))
            yield
            transaction.rollback()

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self.waiting_since = time.monotonic()
        try:
            yield
        finally:
            self.waiting_since = None

    def _url(self) -> sa.URL:
        """No message here may quote the address: one that is written wrongly has its password anywhere."""
        text = self._written_url().strip()
        try:
            url = sa.make_url(text)
        except (ArgumentError, ValueError):
            url = None
        if url is None or (url.password and text.count("@") > 1):
            raise BadInput(
                f"{self._name}: the URL cannot be understood. Write it like "
                "postgresql://user:password@host:5432/name, with %40 for any other @."
            )
        if url.get_backend_name() == "sqlite" and "uri" not in url.query:
            # Unless it is opened read-only, a missing file is created.
            path = quote(str(Path(url.database or "").expanduser()))
            return url.set(database=f"file:{path}").update_query_dict({"mode": "ro", "uri": "true"})
        return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))

    def _written_url(self) -> str:
        settings = self._settings
        if settings.url is not None:
            return settings.url.get_secret_value()
        if settings.url_file is None:
            if url := os.environ.get(settings.url_env or ""):
                return url
            raise BadInput(f"{self._name}: the variable that `url_env` names is not set. Set it to the URL.")
        try:
            return settings.url_file.read_text("utf-8-sig", "replace")
        except OSError as error:
            raise BadInput(
                f"{self._name}: the file that `url_file` names cannot be read ({error.strerror}). "
                "Check its path."
            ) from None

    def _engine_for(self, url: sa.URL) -> sa.Engine:
        psycopg = url.drivername == "postgresql+psycopg"
        if psycopg:
            usual = {
                "application_name": "mccmon",
                "client_encoding": "utf8",
                "connect_timeout": str(math.ceil(self._timeout)),
                "keepalives_idle": "30",
            }
            url = url.set(query={**usual, **url.query})
        try:
            engine = sa.create_engine(url, poolclass=sa.NullPool)
        except NoSuchModuleError:
            raise BadInput(
                f"{self._name}: `{url.drivername}` is unknown. Correct the URL, or install that dialect."
            ) from None
        except ImportError as error:
            raise BadInput(
                f"{self._name}: the driver `{error.name or url.drivername}` is not installed. "
                f"Run: pip install {_EXTRAS.get(url.get_driver_name(), error.name)}"
            ) from None
        except (ArgumentError, ValueError):
            raise BadInput(
                f"{self._name}: `{url.drivername}` cannot use this URL. Check its parts."
            ) from None
        if psycopg:
            sa.event.listen(engine, "connect", _keep_as_text)
        return engine

    def _explain(self, error: SQLAlchemyError) -> str:
        url = self._engine.url
        cause = str(getattr(error, "orig", None) or type(error).__name__)
        for secret in (url.password, *url.normalized_query.get("password", ())):
            cause = cause.replace(secret, "***") if secret else cause
        cause = cause.strip().partition("\n")[0][:300]
        if getattr(error, "statement", None) and not getattr(error, "connection_invalidated", False):
            remedy = "Check `query`. If it was too slow, index the cursor or raise `timeout`"
            return f"{self._name}: the query failed ({cause}). {remedy}."
        return f"{self._name}: the database cannot be reached ({cause}). Check that it is up, and the URL."


def _untyped(value: Any) -> sa.ColumnElement[Any]:
    """A bound parameter that the database reads as it would a literal, whatever the cursor's type."""
    return sa.bindparam(None, value, _Untyped())


class _Untyped(sa.types.UserDefinedType[Any]):
    cache_ok = True


def _keep_as_text(connection: Any, _: object) -> None:
    adapters = connection.adapters
    as_text = adapters.get_loader(adapters.types["text"].oid, 0)
    for each in adapters.types:
        if each.name not in _CONVERTED:
            adapters.register_loader(each.oid, as_text)

"""The SQLite table of one feed."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice

from wakeline.client.parts import Change, Mark
from wakeline.client.replica.columns import TableLayout, scale_of

_ROWS_AT_ONCE = 1000


class FeedTable:
    """Entries go in and come out as JSON."""

    def __init__(self, database: sqlite3.Connection, name: str, layout: TableLayout) -> None:
        self._database = database
        self._table = quoted(name)
        self.name = name
        self.layout = layout

    def reshape(self, heading: Mark) -> None:
        """Columns are added and never dropped, so that the user's indexes and views go on working."""
        execute, before = self._database.execute, self.layout
        found = dict(execute("select name, lower(type) from pragma_table_xinfo(?)", [self.name]))
        self.layout = layout = before.described(heading, found)
        types = layout.column_types()
        if not found:
            self._create(types)
            return
        for column in [column for column in types if column not in found]:
            execute(f"alter table {self._table} add column {quoted(column)} {types[column]}")
        # A numeric has been widened, or a text has turned out to be money.
        gained = set(layout.with_text()) - set(before.with_text())
        for name in gained:
            number, scale = quoted(layout.columns[name]), scale_of(before.types, name)
            exact = number if scale is None else f"printf('%.{scale}f', {number})"
            execute(
                f"update {self._table} set {quoted(layout.texts[name])} = "
                f"case typeof({number}) when 'real' then {exact} else {number} end"
            )
        if any(found.get(column, type) != type for column, type in types.items()):
            self._create_again(found | types)
        for column in before.column_types().keys() - types.keys():
            execute(f"update {self._table} set {quoted(column)} = null")
        if gained:  # This derives each number from its text.
            self.apply((id, None, entry) for id, entry in self.entries())

    def apply(self, changes: Iterable[Change]) -> None:
        """The higher VERSION wins. An equal one replaces, since a related row may have changed."""
        upsert = self._upsert()
        if "VERSION" in self.layout.properties:
            version = quoted(self.layout.columns["VERSION"])
            upsert += f" where coalesce(excluded.{version} >= held.{version}, true)"
        for removed, run in groupby(changes, lambda change: change[2] is None):
            while some := list(islice(run, _ROWS_AT_ONCE)):
                if removed:
                    self._database.executemany(self._delete(), (change[:1] for change in some))
                else:
                    self._database.executemany(upsert, self.layout.rows(data for _, _, data in some if data))

    def put(self, id: str, entry: str | None) -> None:
        """Whatever its VERSION. `None` deletes it."""
        if entry is None:
            self._database.execute(self._delete(), [id])
        else:
            self._database.executemany(self._upsert(), self.layout.rows([entry]))

    def clear(self) -> None:
        self._database.execute(f"delete from {self._table}")

    def entry(self, id: str) -> str | None:
        return dict(self.entries("id = ?", id)).get(id)

    def entries(self, condition: str = "true", *parameters: object) -> Iterator[tuple[str, str]]:
        """Each with its id."""
        columns = ", ".join(map(quoted, self.layout.column_types()))
        rows = self._database.execute(
            f"select id, {columns} from {self._table} where {condition}", parameters
        )
        return ((str(row[0]), self.layout.entry(row[1:])) for row in rows)

    def ids_among(self, texts: str) -> list[str]:
        """`texts` is a JSON array."""
        query = (
            f"select held.id from json_each(?) cross join {self._table} as held on held.id = +json_each.value"
        )
        return [str(id) for (id,) in self._database.execute(query, [texts])]

    def count(self) -> int:
        return int(self._database.execute(f"select count(*) from {self._table}").fetchone()[0])

    def _delete(self) -> str:
        return f"delete from {self._table} where id = ?"

    def _upsert(self) -> str:
        columns = list(map(quoted, self.layout.column_types()))
        # Setting the key as well would rewrite its index entry. But the list may not be empty.
        updated = [column for column in columns if column != '"id"'] or columns
        return (
            f"insert into {self._table} as held ({', '.join(columns)}) "
            f"values ({', '.join('?' * len(columns))}) on conflict (id) do update "
            f"set {', '.join(f'{column} = excluded.{column}' for column in updated)}"
        )

    def _create(self, types: Mapping[str, str]) -> None:
        # With `integer` in place of `int`, the key would be the rowid, which cannot hold a temporary id.
        columns = ", ".join(f"{quoted(column)} {type}" for column, type in types.items())
        self._database.execute(f"create table {self._table} ({columns}, primary key (id))")

    def _create_again(self, types: Mapping[str, str]) -> None:
        """SQLite cannot change a column's type. Views outlast their table; indexes and triggers do not."""
        execute, columns = self._database.execute, ", ".join(map(quoted, types))
        attached = execute(
            "select sql from sqlite_master "
            "where tbl_name = ? collate nocase and type in ('index', 'trigger') and sql is not null",
            [self.name],
        ).fetchall()
        execute(f"create table _wakeline_retyped as select {columns} from {self._table}")
        execute(f"drop table {self._table}")
        self._create(types)
        execute(f"insert into {self._table} select * from _wakeline_retyped")
        execute("drop table _wakeline_retyped")
        for (statement,) in attached:
            execute(statement)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

"""Which column each name means."""

from collections.abc import Iterator, Mapping

from wakeline.changelog import Column, TrackedTable
from wakeline.protocol import SetupError

_RESERVED = ("id", "VERSION", "CREATED", "UPDATED")


class Names(Mapping[str, Column]):
    """It lists today's names, and also finds a column by one that it was renamed from."""

    def __init__(self, present: dict[str, Column], former: dict[str, Column]) -> None:
        self._present = present
        self._all = former | present

    def __getitem__(self, name: str) -> Column:
        return self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._present)

    def __len__(self) -> int:
        return len(self._present)

    def is_former(self, name: str) -> bool:
        return name in self._all and name not in self._present


def column_names(table: TrackedTable) -> Names:
    return Names(
        {column.name: column for column in table.columns},
        {name: column for column in table.columns for name in column.former_names},
    )


def property_names(table: TrackedTable, declared: Mapping[str, str]) -> Names:
    """`declared` is `entity.properties`. The other columns go by their own names, where those are free."""
    columns = column_names(table)
    for property, name in declared.items():
        if property in _RESERVED:
            raise SetupError(f"entity.properties cannot name {property}, which every entity has of its own.")
        if name not in columns:
            raise SetupError(
                f"entity.properties.{property} is {name}, which {table.name} lacks or excludes. "
                f"Its columns are: {', '.join(columns)}."
            )

    def free(name: str, column: Column) -> str:
        if name in declared or (name in _RESERVED and not (name == "id" and table.key == (column.name,))):
            while name in declared or name in _RESERVED or name in list(columns):
                name = "_" + name
        return name

    present: dict[str, Column] = {}
    former: dict[str, Column] = {}
    for column in table.columns:
        if properties := [property for property, name in declared.items() if columns[name] is column]:
            present |= dict.fromkeys(properties, column)
        else:
            present[free(column.name, column)] = column
            former |= {free(name, column): column for name in column.former_names}
    former.pop("id", None)  # The key goes on being that, whatever its name.
    return Names(present, former)

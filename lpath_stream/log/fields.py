"""The user's fields in the log: their columns' types, and the names that they can't have."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from lpath_stream.errors import UsageError
from lpath_stream.log.schema import FEATURES, FIELD_TEXTS, OPTIONAL_COLUMNS, SCHEMAS

# By type. Until a field's first value has come its type is None, and its column can join one of any type.
COLUMN_TYPES = {
    "text": pa.string(),
    "number": pa.float64(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
    None: pa.null(),
}
OUR_COLUMNS = {*SCHEMAS[FEATURES].names, *OPTIONAL_COLUMNS[FEATURES].names, "date"}
# A subscriber tells an alert from the other messages by these.
OUR_NAMES = OUR_COLUMNS | {"incident_id", "error", "fields"}


def check_names(names: Iterable[str], statistics: Iterable[str]) -> None:
    taken = OUR_NAMES | set(statistics)
    for name in names:
        if name.lower() in taken:
            raise UsageError(
                f"The field {name!r} has the name of one of the log's own columns. Rename it, as in "
                f"--field my_{name}=PATH."
            )


def fields_in(schema: pa.Schema) -> dict[str, str | None]:
    """Returns the type of each field among the columns of feature rows. The statistics differ by being float32."""
    types = {column_type: name for name, column_type in COLUMN_TYPES.items()} | {pa.large_string(): "text"}
    return {
        field.name: types[field.type]
        for field in schema
        if field.name not in OUR_COLUMNS and field.type in types and field.name[:1] != "_"
    }


def field_column(rows: pa.Table, name: str) -> pa.ChunkedArray | None:
    """Returns a field of any data set, or None if these rows lack it. Only feature rows have it typed."""
    if FIELD_TEXTS.name in rows.column_names:
        return pc.map_lookup(rows[FIELD_TEXTS.name], name, "first")
    return rows[name] if name in rows.column_names and "is_ood" in rows.column_names else None


def joined(tables: list[pa.Table]) -> pa.Table:
    """Concatenates rows whose columns may differ. A field whose type was changed from or to text becomes text."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        found = {entry for table in tables for entry in fields_in(table.schema).items() if entry[1]}
        changed = {name for name, kind in found for other, its_kind in found if name == other and kind != its_kind}
    for index, table in enumerate(tables):
        schema = [field.with_type(pa.string()) if field.name in changed else field for field in table.schema]
        tables[index] = table.cast(pa.schema(schema))
    return pa.concat_tables(tables, promote_options="permissive")

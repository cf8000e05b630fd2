"""SQL as template strings, in which a value can only ever be a value.

`t"SELECT * FROM {rows} WHERE arm = {arm}"` takes another template as SQL, a data frame as a table,
and anything else as a literal. `{column:name}` takes text as the name of a column.
"""

import glob
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from string.templatelib import Template

import polars as pl

Sql = Template


def joined(parts: Iterable[Sql], separator: Sql = t", ") -> Sql:
    whole = t""
    for number, part in enumerate(parts):
        whole += separator + part if number else part
    return whole


def parquet(files: Iterable[Path], alike: bool = False) -> Sql:
    """The rows of one or more files, in order. A column that a file lacks is null there.

    Files that are known to have `alike` columns are opened once, and not twice.
    """
    names = [glob.escape(str(path.absolute())) for path in files]
    return t"read_parquet({names}, union_by_name = {not alike}, hive_partitioning = false)"


def rendered(sql: Sql, name_table: Callable[[pl.DataFrame], str]) -> str:
    text = []
    for part in sql:
        if isinstance(part, str):
            text.append(part)
        elif isinstance(part.value, Template):
            text.append(rendered(part.value, name_table))
        elif isinstance(part.value, pl.DataFrame):
            text.append(name_table(part.value))
        elif part.format_spec == "name":
            text.append('"' + part.value.replace('"', '""') + '"')
        else:
            text.append(_literal(part.value))
    return "".join(text)


def shape(sql: Sql) -> str:
    """The text of a query without its values."""
    inner = (shape(value) for value in sql.values if isinstance(value, Template))
    return "".join((*sql.strings, *inner))


def _literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool() | int():
            return f"({value})"
        case float():
            return f"'{float(value)!r}'::DOUBLE"
        case datetime():
            return f"TIMESTAMPTZ '{value.isoformat()}'"
        case str() | Path():
            # The parser would take a zero byte for the end of the query.
            return "('" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "')"
        case list() | tuple():
            return f"[{', '.join(map(_literal, value))}]"
    raise TypeError(f"{value!r} has no spelling in SQL")

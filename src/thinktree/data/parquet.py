"""Reads Parquet files."""

import contextlib
import datetime
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError, require
from thinktree.core.text import clip
from thinktree.runtime.files import check_size

_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}  # of a second, by Arrow's unit


def batches(data: bytes, path: Path, limit: int) -> Iterator[Any]:
    """Arrow's record batches."""
    require("parquet", "A Parquet file", "pyarrow")
    import pyarrow.parquet

    size = 0
    try:
        with contextlib.closing(pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))) as file:
            for batch in file.iter_batches(256):
                size += batch.nbytes
                check_size(size, f"{path}, unpacked,", limit)
                yield batch
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {clip(str(error), 200)}. Fetch it again.") from None


def records(data: bytes, path: Path, limit: int) -> Iterator[tuple[str, Any]]:
    number = 0
    for batch in batches(data, path, limit):
        for values in rows_of(batch, path):
            number += 1
            yield f"row {number}", dict(zip(batch.schema.names, values, strict=True))


def rows_of(batch: Any, path: Path) -> Iterator[tuple[Any, ...]]:
    columns = zip(batch.schema.names, batch.columns, strict=True)
    return zip(*(_values(column, f"{path}, column '{name}'") for name, column in columns), strict=True)


def _values(column: Any, where: str) -> list[Any]:
    """Times that Python cannot hold, such as nanoseconds or the year 10000, become text."""
    import pyarrow

    if pyarrow.types.is_float32(column.type):  # so that 0.1 does not become 0.10000000149
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    for change in (_in_microseconds, lambda _: pyarrow.string()):
        with contextlib.suppress(ValueError, OverflowError, pyarrow.ArrowException):
            kind = _with_times(column.type, change)
            values = (column if kind == column.type else column.cast(kind)).to_pylist()
            if change is _in_microseconds:
                return list(values)
            return [_with_units(value, column.type) for value in values]
    raise InputError(f"{where}: cannot read values of the type {clip(str(column.type), 100)}. Save them as text.")


def _with_units(value: Any, kind: Any) -> Any:
    """Arrow's text for a duration is a bare count. `kind` is the type that the value had before."""
    import pyarrow

    if value is None:
        return None
    if pyarrow.types.is_duration(kind):
        return _duration(int(value), _PLACES[kind.unit])
    if pyarrow.types.is_struct(kind):
        return {field.name: _with_units(value[field.name], field.type) for field in kind}
    if pyarrow.types.is_map(kind):
        return [(_with_units(key, kind.key_type), _with_units(item, kind.item_type)) for key, item in value]
    if hasattr(kind, "value_field"):
        return [_with_units(item, kind.value_type) for item in value]
    return value


def _duration(count: int, places: int) -> str:
    """In the form of a `timedelta`, with more digits than that holds."""
    seconds, fraction = divmod(abs(count), 10**places)
    days, seconds = divmod(seconds, 24 * 60 * 60)
    text = str(datetime.timedelta(seconds=seconds))
    if days:
        text = f"{days} {'day' if days == 1 else 'days'}, {text}"
    if fraction:
        text += f".{fraction:0{places}}"
    return f"-{text}" if count < 0 else text


def _in_microseconds(kind: Any) -> Any:
    import pyarrow

    if getattr(kind, "unit", None) != "ns":
        return kind
    if pyarrow.types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz)
    return pyarrow.duration("us") if pyarrow.types.is_duration(kind) else pyarrow.time64("us")


def _with_times(kind: Any, change: Callable[[Any], Any]) -> Any:
    """The type, with each type of time in it changed."""
    import pyarrow

    def changed(field: Any) -> Any:
        return field.with_type(_with_times(field.type, change))

    if pyarrow.types.is_temporal(kind):
        return change(kind)
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct(map(changed, kind))
    if pyarrow.types.is_map(kind):
        return pyarrow.map_(changed(kind.key_field), changed(kind.item_field))
    if hasattr(kind, "value_field") and changed(kind.value_field) != kind.value_field:
        return pyarrow.large_list(changed(kind.value_field))
    return kind

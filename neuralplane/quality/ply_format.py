"""The PLY format, text or binary: a header that declares elements, then a table of rows for each."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {
    **{"char": "i1", "short": "i2", "int": "i4", "uchar": "u1", "ushort": "u2", "uint": "u4"},
    **{"float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"},
    **{f"{kind}{8 * size}": f"{kind[0]}{size}" for kind in ("int", "uint") for size in (1, 2, 4, 8)},
}
DOUBLE = np.dtype(float)
SHORT = "it is shorter than its header says"

Column = np.ndarray | list[np.ndarray]  # (N, length), or a row at a time where the lengths differ


@dataclass(frozen=True)
class Element:
    count: int
    scalars: dict[str, np.ndarray]  # (N,) each
    lists: dict[str, Column]


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None  # of the number that a list starts with


class _Table(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def read_elements(content: bytes) -> dict[str, Element]:
    """The elements of a PLY file, by name. A ValueError says what is wrong with a damaged one."""
    if not re.match(rb"[^\n]{0,8}ply", content, re.IGNORECASE):
        raise ValueError("it does not start with 'ply'")
    if not (header_end := re.search(rb"\n[ \t]*end_header[ \t\r]*\n", content)):
        raise ValueError("its header has no end")
    is_text, tables = _parse_header(content[: header_end.start()].decode(errors="replace"))
    if is_text:
        return _read_text(content[header_end.end() :].splitlines(), tables)
    return _read_binary(content, header_end.end(), tables)


def _parse_header(header: str) -> tuple[bool, list[_Table]]:
    encoding, tables = "", list[_Table]()
    for line in header.split("\n"):
        match line.split():
            case ["format", name, *_] if name.lower() in BYTE_ORDERS:
                encoding = name.lower()
            case ["element", name, rows] if encoding and rows.isdecimal():
                tables.append(_Table(name, int(rows), []))
            case ["property", kind, name] if tables and kind in TYPES:
                tables[-1].properties.append(_Property(name, np.dtype(BYTE_ORDERS[encoding] + TYPES[kind]), None))
            case ["property", "list", length, kind, name] if tables and {length, kind} <= TYPES.keys():
                dtype, length_dtype = (np.dtype(BYTE_ORDERS[encoding] + TYPES[x]) for x in (kind, length))
                tables[-1].properties.append(_Property(name, dtype, length_dtype))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {line.strip()[:80]!r}")
    return encoding == "ascii", tables


def _read_binary(content: bytes, start: int, tables: list[_Table]) -> dict[str, Element]:
    elements = {}
    for table in tables:
        columns, start = _read_columns(content, start, table.rows, table.properties)
        elements[table.name] = _element(table, columns)
    if start < len(content):
        raise ValueError("it is longer than its header says")
    return elements


def _read_text(lines: list[bytes], tables: list[_Table]) -> dict[str, Element]:
    """The numbers of each table are read as a binary table of doubles would be."""
    elements, first = {}, 0
    for table in tables:
        numbers = np.fromstring(b" ".join(lines[first : first + table.rows]).strip(), sep=" ").tobytes()
        doubles = [_Property(x.name, DOUBLE, None if x.length_dtype is None else DOUBLE) for x in table.properties]
        columns, end = _read_columns(numbers, 0, table.rows, doubles)
        if end < len(numbers):
            raise ValueError(f"its {table.name} lines hold more numbers than its header says")
        elements[table.name], first = _element(table, columns), first + table.rows
    return elements


def _element(table: _Table, columns: list[Column]) -> Element:
    element = Element(table.rows, {}, {})
    for (name, dtype, length_dtype), column in zip(table.properties, columns, strict=True):
        if length_dtype is None:
            element.scalars[name] = np.asarray(column)[:, 0].astype(dtype.newbyteorder("="))
        elif isinstance(column, list):
            element.lists[name] = [row.astype(dtype, copy=False) for row in column]
        else:
            element.lists[name] = column.astype(dtype, copy=False)
    return element


def _read_columns(content: bytes, start: int, rows: int, properties: list[_Property]) -> tuple[list[Column], int]:
    """A column for each property, and where the table ends."""
    if not rows or not properties:
        return [np.zeros((0, 1), x.dtype) for x in properties], start
    first, first_end = _read_row(content, start, properties)
    if (end := start + rows * (first_end - start)) <= len(content):
        table = np.frombuffer(content, np.uint8, end - start, start).reshape(rows, -1)
        if columns := _columns_like(first, table, properties):
            return columns, end
    elif all(x.length_dtype is None for x in properties):
        raise ValueError(SHORT)
    ragged = []
    for _ in range(rows):
        row, start = _read_row(content, start, properties)
        ragged.append(row)
    return [list(column) for column in zip(*ragged, strict=True)], start


def _columns_like(first: list[np.ndarray], table: np.ndarray, properties: list[_Property]) -> list[Column] | None:
    """Views of a table of bytes (rows, width), if every list is as long as in the first row."""
    columns: list[Column] = []
    for values, (_, dtype, length_dtype) in zip(first, properties, strict=True):
        if length_dtype is not None:
            if (table[:, : length_dtype.itemsize].view(length_dtype) != len(values)).any():
                return None
            table = table[:, length_dtype.itemsize :]
        columns.append(table[:, : values.nbytes].view(dtype))
        table = table[:, values.nbytes :]
    return columns


def _read_row(content: bytes, start: int, properties: list[_Property]) -> tuple[list[np.ndarray], int]:
    row = []
    for _, dtype, length_dtype in properties:
        length = 1
        if length_dtype is not None:
            length, start = _values(content, start, length_dtype, 1).item(), start + length_dtype.itemsize
        row.append(_values(content, start, dtype, length))
        start += row[-1].nbytes
    return row, start


def _values(content: bytes, start: int, dtype: np.dtype, count: float) -> np.ndarray:
    if not 0 <= count * dtype.itemsize <= len(content) - start:
        raise ValueError(SHORT)
    return np.frombuffer(content, dtype, int(count), start)

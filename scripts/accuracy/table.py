"""Rows of scores as one Markdown table, with only the columns that some row has."""

from collections.abc import Mapping, Sequence

from rooms import Row

FORMATS = {
    "chamfer": ".2f",
    "fscore": ".1f",
    "f_lost": ".1f",
    "f_by_cameras": ".1f",
    "ri": ".3f",
    "voi": ".2f",
    "sc": ".3f",
    "planes_right": ".2f",
    "planes_found": ".2f",
    "planes": ".0f",
    "flush": ".2f",
    "flush_parted": ".2f",
    "unseen_share": ".2f",
    "within_3": ".1f",
    "covered": ".1f",
    "scale": ".3f",
    "camera_cm": ".1f",
    "floor_share": ".2f",
    "largest_step": ".1f",
    "posed": ".2f",
    "seconds": ".0f",
    "of_peer": ".2f",
    "reused": ".0f",
    "peak_mb": ".0f",
}


def mean(rows: Sequence[Row]) -> Row:
    return {key: sum(row[key] for row in rows) / len(rows) for key in rows[0] if all(key in row for row in rows)}


def print_table(rows: Mapping[str, Row]) -> None:
    columns = [key for key in FORMATS if any(key in row for row in rows.values())]
    lines = [["", *columns]]
    for name, row in rows.items():
        lines.append([name, *(format(row[key], FORMATS[key]) if key in row else "" for key in columns)])
    widths = [max(3, *map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for name, *cells in lines:
        print(
            "|", " | ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)]), "|", flush=True
        )

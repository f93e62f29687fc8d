"""A benchmark's results, for the terminal, a spreadsheet and a program."""

import csv
import io
import json
import re
from dataclasses import asdict, dataclass
from statistics import fmean

from neuralplane.benchmark.published import Published, published_for
from neuralplane.benchmark.scene import Result, Settings
from neuralplane.quality.scores import METRICS

HEADLINE = ("chamfer", "fscore", "ri", "voi", "sc", "shifted_sc", "planar_chamfer")
# What a spreadsheet would take for a formula, a number, a date or a truth value. Some ScanNet++ scenes are all digits.
_NOT_TEXT = re.compile(r"\s*[=+\-@].*|[\d\s.,:/e%+\-]+|true|false", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Row:
    name: str
    status: str
    metrics: dict[str, float]
    remark: str = ""


@dataclass(frozen=True)
class Table:
    settings: Settings
    results: tuple[Result, ...]

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.error is not None]

    @property
    def mean(self) -> dict[str, float]:
        """Over all scenes. Those that failed count, with the worst scores."""
        return _mean(list(self.results))

    @property
    def mean_of_finished(self) -> dict[str, float]:
        return _mean([result for result in self.results if result.error is None])

    @property
    def published(self) -> Published | None:
        return published_for([result.scene for result in self.results], self.settings.protocol)

    def rows(self) -> list[Row]:
        rows = [
            Row(
                result.scene,
                "failed" if result.error else "ok",
                result.metrics,
                result.error or "; ".join(result.notes),
            )
            for result in self.results
        ]
        count, failed = len(self.results), len(self.failed)
        status = f"{failed} of {count} failed and count as worst" if failed else f"all {count} finished"
        rows.append(Row("mean", status, self.mean))
        if 0 < failed < count:
            rows.append(Row("mean of finished", f"only {count - failed} of {count}", self.mean_of_finished))
        if published := self.published:
            status = "published" if published.scenes_confirmed else "published, scenes unconfirmed"
            rows += [Row(method, status, metrics, published.source) for method, metrics in published.rows.items()]
        return rows

    def __str__(self) -> str:
        rows, names = self.rows(), [name for name in HEADLINE if name in self.mean]
        titles = [f"{METRICS[name].title} {METRICS[name].unit}".strip().rjust(6) for name in names]
        width = max(len(row.name) for row in rows)
        lines = [f"Protocol: {self.settings.protocol}", "  ".join(["Scene".ljust(width), *titles])]
        for row in rows:
            cells = [METRICS[name].show(row.metrics[name]) if name in row.metrics else "-" for name in names]
            cells = [cell.rjust(len(title)) for cell, title in zip(cells, titles, strict=True)]
            lines.append("  ".join([row.name.ljust(width), *cells, row.status]))
        lines += [f"{row.name}: {row.remark}" for row in rows[: len(self.results)] if row.remark]
        if published := self.published:
            lines.append(f"Published rows: {published.source}")
        return "\n".join(lines)

    def to_csv(self) -> str:
        text, names = io.StringIO(), list(self.mean)
        writer = csv.writer(text)
        writer.writerow(["scene", "status", *names, "remark"])
        for row in self.rows():
            cells = [round(row.metrics[name], 6) if name in row.metrics else "" for name in names]
            writer.writerow([_as_text(row.name), row.status, *cells, _as_text(row.remark)])
        return text.getvalue()

    def to_json(self) -> str:
        published = self.published
        record = {
            **self.settings.decisive(),
            "scenes": [
                {"scene": result.scene, **result.metrics, "error": result.error, "notes": result.notes}
                for result in self.results
            ],
            "failed": len(self.failed),
            "mean": self.mean,
            "mean_of_finished": self.mean_of_finished or None,
            "published": asdict(published) if published else None,
        }
        return json.dumps(record, indent=2, default=str)


def _mean(results: list[Result]) -> dict[str, float]:
    return {name: fmean(result.metrics[name] for result in results) for name in results[0].metrics} if results else {}


def _as_text(cell: str) -> str:
    return f"'{cell}" if _NOT_TEXT.fullmatch(cell) else cell

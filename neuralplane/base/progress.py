"""Progress on standard error, shown only inside `showing_progress`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_shown = ContextVar("progress_shown", default=False)


@contextmanager
def showing_progress(shown: bool) -> Iterator[None]:
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def track[Item](items: Iterable[Item], label: str | None, total: int | None = None) -> Iterable[Item]:
    """A bar on a terminal. Logs get only the lines of `report`."""
    shown = _shown.get() and label is not None and sys.stderr.isatty()
    return tqdm(items, desc=label, total=total, leave=False) if shown else items


def report(line: str) -> None:
    if _shown.get():
        tqdm.write(line, file=sys.stderr)

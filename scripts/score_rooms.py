"""Reconstruct the benchmark rooms with the whole command, and print their scores, times and memory.

usage: score_rooms.py OUT_DIR [options of neuralplane reconstruct]

Stages that OUT_DIR already holds are reused, so take times from an empty one.
"""

import sys
from pathlib import Path

from rooms import ROOMS, mean, measure, print_header, print_row


def main(out: Path, options: list[str]) -> None:
    print_header()
    rows = []
    for room in ROOMS:
        rows.append(measure(room, out / room, *options))
        print_row(room, rows[-1])
    print_row("mean", mean(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])

"""Reconstruct the planes of a capture."""

import argparse

SUMMARY = "reconstruct the planes of a capture"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("capture")


def run(arguments: argparse.Namespace) -> None:
    raise NotImplementedError

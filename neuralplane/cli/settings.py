"""The options that choose how a capture is reconstructed, shared by the commands that reconstruct."""

import argparse

from neuralplane.base.config import Config, load_config, preset_names


def add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("--preset", default="default", metavar="NAME", help=f"one of: {', '.join(preset_names())}")
    group.add_argument("--config", metavar="FILE", help="a TOML file of settings, applied over the preset")
    group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; may be repeated")
    group.add_argument("--device", default="auto", metavar="D", help="auto (the default), cpu, cuda or cuda:N")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="seed of all randomness (default 0)")
    group.add_argument("--overwrite", action="store_true", help="replace another capture's run in OUT")


def read_settings(arguments: argparse.Namespace) -> Config:
    return load_config(arguments.preset, arguments.config, arguments.set)

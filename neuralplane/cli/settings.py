"""The options that choose how a capture is reconstructed, shared by the commands that reconstruct."""

import argparse

from neuralplane.base.config import Config, load_config, preset_names


def add_cameras(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what cannot be found in the capture")
    group.add_argument("--poses", metavar="PATH", help="a trajectory, or a folder with a pose for each frame")
    group.add_argument("--intrinsics", metavar="FILE", help="a camera matrix, or fx,fy,cx,cy in place of the file")
    group.add_argument("--depth-scale", metavar="N", help="the depth maps' stored values to a metre, such as 1000")


def camera_flags(arguments: argparse.Namespace) -> list[str]:
    given = {name: getattr(arguments, name) for name in ("poses", "intrinsics", "depth_scale")}
    return [f"capture.{name}={value}" for name, value in given.items() if value is not None]


def add_settings(parser: argparse.ArgumentParser) -> None:
    add_cameras(parser)
    group = parser.add_argument_group("settings")
    group.add_argument("--preset", default="default", metavar="NAME", help=f"one of: {', '.join(preset_names())}")
    group.add_argument("--config", metavar="FILE", help="a TOML file of settings, applied over the preset")
    group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; may be repeated")
    group.add_argument("--front-end", choices=("sam", "planerecnet"), help="what finds planes in each frame (sam)")
    group.add_argument("--use-depth", action="store_true", help="take the capture's depth maps as evidence")
    group.add_argument("--normals", metavar="PATH", help="a folder of normal maps, or a MoGe-2 ONNX file")
    group.add_argument(
        "--metres-per-unit", metavar="M", help="the poses' unit in metres, if it would else be estimated"
    )
    group.add_argument("--device", default="auto", metavar="D", help="auto (the default), cpu, cuda or cuda:N")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="seed of all randomness (default 0)")
    group.add_argument("--overwrite", action="store_true", help="replace another capture's run in OUT")


def read_settings(arguments: argparse.Namespace) -> Config:
    flags = {
        "dense.use_depth": arguments.use_depth or None,
        "planerecnet.enabled": arguments.front_end and arguments.front_end == "planerecnet",
        "normals.source": arguments.normals,
        "capture.metres_per_unit": arguments.metres_per_unit,
    }
    changes = [f"{key}={value}" for key, value in flags.items() if value is not None]
    return load_config(arguments.preset, arguments.config, [*arguments.set, *changes, *camera_flags(arguments)])

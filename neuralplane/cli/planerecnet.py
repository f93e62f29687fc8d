"""PlaneRecNet: the planes and the depth of single images. A small trained model is built in.

examples:
  neuralplane planerecnet predict photo.jpg -o out --intrinsics 520 520 319.5 239.5
  neuralplane planerecnet train scans/kitchen -o run
  neuralplane planerecnet evaluate scannet_val.json --root scans --weights run/weights.safetensors
"""

import argparse
import json
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.planerecnet.variants import VARIANTS

if TYPE_CHECKING:
    import numpy as np

    from neuralplane.planerecnet.examples import Dataset

SUMMARY = "find the planes and the depth of single images"
DATA_HELP = "an annotation file in the authors' format, a capture with depth, or a folder of iBims-1's files"


def _number(kind: type, least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least:g} to {most:g}, not {text}")
        return value

    return number


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", type=Path, help=DATA_HELP)
    parser.add_argument("--root", type=Path, metavar="FOLDER", help="of an annotation file's images (default: its own)")
    parser.add_argument(
        "--depth-unit", type=_number(float, 1e-9, 1), metavar="M", help="metres in a step of its depth (default 0.001)"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    predict = actions.add_parser("predict", help="write each image's masks, depth, planes and overlay")
    predict.add_argument("images", metavar="IMAGE", nargs="+", type=Path)
    predict.add_argument("-o", "--out", required=True, type=Path, help="gets a folder for each image")
    predict.add_argument("--min-score", type=_number(float, 0, 1), metavar="S", help="default: the model's own")

    train = actions.add_parser("train", help="train a model; the same command resumes")
    _add_data(train)
    train.add_argument("-o", "--out", required=True, type=Path, help="gets weights.safetensors")
    train.add_argument("--variant", choices=VARIANTS, help="the model (default: small)")
    start = train.add_mutually_exclusive_group()
    start.add_argument("--imagenet", metavar="NAME", help="a hub model or file for a ResNet to start from")
    start.add_argument("--from-scratch", action="store_true", help="start from random weights")
    train.add_argument("--steps", type=_number(int, 1, 1e8), metavar="N", help="default: the variant's own")
    train.add_argument("--batch", type=_number(int, 1, 1024), metavar="N", help="images in a step")
    train.add_argument("--rate", type=_number(float, 1e-9, 1), metavar="R", help="the highest learning rate")
    train.add_argument("--seed", type=_number(int, 0, 2**32), default=0, metavar="N")
    train.add_argument("--overwrite", action="store_true", help="replace the run in OUT")

    evaluate = actions.add_parser("evaluate", help="print average precision and depth errors")
    _add_data(evaluate)
    evaluate.add_argument("--planar-depth", action="store_true", help="give each mask its plane's depth first")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")

    for action, group, work in ((predict, predict, _predict), (train, start, _train), (evaluate, evaluate, _evaluate)):
        group.add_argument("--weights", type=Path, metavar="FILE", help="a checkpoint, in place of the shipped model")
        action.add_argument("--intrinsics", nargs=4, type=float, metavar=("FX", "FY", "CX", "CY"), help="in pixels")
        action.add_argument("--device", default="auto", metavar="D", help="auto (the default), cpu, cuda or cuda:N")
        action.set_defaults(work=work)


def _note(text: str) -> None:
    print(f"neuralplane: note: {text}", file=sys.stderr)


def _intrinsics(arguments: argparse.Namespace) -> np.ndarray | None:
    from neuralplane.capture.lens import Lens

    if arguments.intrinsics is None:
        return None
    fx, fy, cx, cy = arguments.intrinsics
    if not math.isfinite(fx + fy + cx + cy) or min(fx, fy) < 2:
        raise NeuralPlaneError("these intrinsics are not a camera's; give FX FY CX CY, all in pixels")
    return Lens(fx, fy, cx, cy, None).matrix


def _dataset(arguments: argparse.Namespace) -> Dataset:
    from neuralplane.planerecnet.datasets import read_dataset

    return read_dataset(arguments.data, arguments.root, _intrinsics(arguments), arguments.depth_unit)


def _predict(arguments: argparse.Namespace) -> None:
    from neuralplane.base.networks import network_map
    from neuralplane.pipeline.device import choose_device
    from neuralplane.planerecnet.checkpoints import load_network
    from neuralplane.planerecnet.photos import ASSUMED_FOV_DEG, open_photo, result_folders, write_result
    from neuralplane.planerecnet.predictor import Predictor

    photos = [open_photo(path, _intrinsics(arguments)) for path in arguments.images]
    folders, network = result_folders(arguments.images, arguments.out), load_network(arguments.weights)
    mask_threshold, min_score = network.variant.thresholds
    thresholds = mask_threshold, min_score if arguments.min_score is None else arguments.min_score
    predictor = Predictor(network, choose_device(arguments.device), thresholds)
    guesses = {"assumed": f"a field of view of {ASSUMED_FOV_DEG}°", "exif": "the focal length in the EXIF tags"}
    for photo in photos:
        if guess := guesses.get(photo.intrinsics_source):
            _note(f"assumed {guess} for {photo.path}; pass --intrinsics for truer planes")

    def predict(number: int) -> str:
        photo, folder = photos[number], folders[number]
        image = photo.read()
        prediction = predictor(image, photo.intrinsics)
        write_result(folder, photo, image, prediction, network.metric)
        return f"{photo.path}: {len(prediction.scores)} planes in {folder}"

    print(*network_map(predict, range(len(photos)), "images"), sep="\n")
    if not network.metric:
        _note("this model's depth has no scale: depths and offsets are multiples of each image's median depth")


def _train(arguments: argparse.Namespace) -> None:
    import torch

    from neuralplane.pipeline.device import choose_device
    from neuralplane.planerecnet.augment import Batches
    from neuralplane.planerecnet.checkpoints import load_network
    from neuralplane.planerecnet.network import Encoder
    from neuralplane.planerecnet.start import starting_network
    from neuralplane.planerecnet.training import Trainer, train

    dataset, device = _dataset(arguments), choose_device(arguments.device)
    torch.manual_seed(arguments.seed)
    if arguments.weights:
        network = load_network(arguments.weights)
        if arguments.variant not in (None, network.variant.name):
            raise NeuralPlaneError(f"{arguments.weights} is of the {network.variant.name} variant; leave out --variant")
    else:
        network = starting_network(VARIANTS[arguments.variant or "small"], arguments.imagenet, arguments.from_scratch)
    network.metric = dataset.metric
    changes = {name: value for name in ("steps", "rate") if (value := getattr(arguments, name))}
    recipe = network.variant.recipe
    trainer = Trainer(network, replace(recipe.with_batch(arguments.batch or recipe.batch), **changes), device)
    batches = Batches(dataset, network.variant, Encoder(network.variant, device))
    identity = repr((dataset.fingerprint, arguments.weights, arguments.imagenet, arguments.from_scratch))
    _note(f"training the {network.variant.name} variant on {len(dataset.readers)} images, on {device}")
    path = train(trainer, batches, len(dataset.readers), arguments.out, identity, arguments.seed, arguments.overwrite)
    print(f"wrote {path}")


def _evaluate(arguments: argparse.Namespace) -> None:
    from neuralplane.pipeline.device import choose_device
    from neuralplane.planerecnet.checkpoints import load_network
    from neuralplane.planerecnet.evaluation import evaluate
    from neuralplane.planerecnet.predictor import Predictor

    dataset, network = _dataset(arguments), load_network(arguments.weights)
    predictor = Predictor(network, choose_device(arguments.device), network.variant.evaluation_thresholds)
    scores = {"images": len(dataset.readers), **evaluate(predictor, dataset, arguments.planar_depth)}
    lines = (f"{name:26}{round(value, 3):g}" for name, value in scores.items())
    print(json.dumps(scores, indent=2) if arguments.json else "\n".join(lines))
    if not (dataset.metric and network.metric):
        _note(f"the {'model' if dataset.metric else 'data'}'s depth has no scale, so each image's medians were matched")


def run(arguments: argparse.Namespace) -> None:
    from neuralplane.base.progress import showing_progress

    with showing_progress(True):
        arguments.work(arguments)

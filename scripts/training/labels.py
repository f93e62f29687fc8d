"""Train the label head on NYU Depth V2 and score it on the images that it has not seen.

    python scripts/training/labels.py NYU_DIR CACHE_DIR

NYU_DIR holds color/00000.jpg and labels/00000.png to 01448, in the 40 classes of Gupta, Arbeláez and Malik.
CACHE_DIR gets 1.5 GB of backbone features, which later runs reuse; empty it after changing the augmentation.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from neuralplane.base.labels import Label
from neuralplane.priors.backbone import PATCH, Backbone
from neuralplane.priors.labels import CHANNELS, LABEL_WEIGHTS, UPSAMPLING, LabelHead, load_label_head

TRAINING, HELD_OUT = range(1249), range(1249, 1449)  # neighbouring numbers show the same room
UNLABELLED = len(Label)
NYU_CLASSES = {
    Label.WALL: [1],
    Label.FLOOR: [2, 20],
    Label.CEILING: [22],
    Label.DOOR: [8],
    Label.WINDOW: [9],
    Label.CURTAIN: [13, 16, 28],
    Label.MIRROR: [19],
    Label.PICTURE: [11, 30],
    Label.CABINET: [3, 17, 32],
    Label.SHELVES: [10, 15],
    Label.TABLE: [7, 12, 14],
    Label.SEAT: [5, 6],
    Label.BED: [4],
    Label.SCREEN: [25],
    Label.PERSON: [31],
}
NYU_PILLOW, NYU_BOOKS = 18, 23

# The share of the samples on each grid of (columns, rows). Small grids cost less, and the head does not mind.
GRIDS = {(20, 15): 0.36, (15, 20): 0.14, (24, 14): 0.14, (14, 24): 0.08, (24, 18): 0.16, (18, 24): 0.07, (30, 22): 0.05}
HELD_OUT_GRID = (26, 20)
# Beyond one sample of every image, so many are aimed at a pixel of each class. Crops of the floor stand in for a camera
# that looks down, and crops of walls and tables for one that comes close.
AIMED = {
    Label.MIRROR: 220,
    Label.PERSON: 140,
    Label.DOOR: 220,
    Label.WINDOW: 170,
    Label.FLOOR: 180,
    Label.CEILING: 50,
    Label.SCREEN: 50,
    Label.TABLE: 70,
    Label.WALL: 60,
}
MARGIN = 0.02  # of each side: the images have a white border


class Samples(NamedTuple):
    features: Tensor  # (N, rows, columns, CHANNELS), float16
    shares: Tensor  # (N, classes, 2 rows, 2 columns), float16: how much of each cell a class covers


def read_image(folder: Path, number: int) -> np.ndarray:
    return cv2.cvtColor(cv2.imread(str(folder / f"color/{number:05}.jpg")), cv2.COLOR_BGR2RGB)


def read_labels(folder: Path, number: int) -> np.ndarray:
    """Merged classes. Pillows and books go with the furniture that holds them, where the image has any."""
    nyu = cv2.imread(str(folder / f"labels/{number:05}.png"), cv2.IMREAD_UNCHANGED)
    table = np.full(41, Label.OTHER, np.uint8)
    table[0] = UNLABELLED
    for label, members in NYU_CLASSES.items():
        table[members] = label
    present = np.bincount(table[nyu].ravel(), minlength=len(Label)) > 0
    for thing, holders in ((NYU_PILLOW, [Label.BED, Label.SEAT]), (NYU_BOOKS, [Label.SHELVES])):
        table[thing] = next((holder for holder in holders if present[holder]), Label.OTHER)
    return table[nyu]


def random_corners(aspect: float, aim: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """A crop's corners (4, 2), as fractions of a 4:3 image: zoomed, tilted, rolled and flipped, and near `aim`."""
    corners = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]]) * [aspect, 1]
    if rng.random() < 0.5:
        # A camera that pitches down sees more of the image along its lower edge.
        corners[:, 0] *= 1 + rng.uniform(-0.08, 0.22) * corners[:, 1]
        roll = rng.normal(0, 0.13)
        corners = corners @ np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]])
    corners *= [rng.choice([-0.75, 0.75]), 1]
    corners -= corners.min(axis=0)
    corners *= (1 - 2 * MARGIN) / corners.max() * (rng.uniform(0.85, 1) if aim is None else rng.uniform(0.45, 1))
    extent = corners.max(axis=0)
    room = 1 - 2 * MARGIN - extent
    start = room * rng.random(2) if aim is None else aim - MARGIN - extent * rng.uniform(0.25, 0.75, 2)
    return corners + MARGIN + np.clip(start, 0, room)


def crop(image: np.ndarray, corners: np.ndarray, size: tuple[int, int], interpolation: int) -> np.ndarray:
    source = corners * image.shape[1::-1] - 0.5
    target = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size - 0.5
    warp = cv2.getPerspectiveTransform(source.astype(np.float32), target.astype(np.float32))
    return cv2.warpPerspective(image, warp, size, flags=interpolation)


def spoil(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The faults of a hand-held camera: shake, soft focus, wrong exposure and white balance, noise and compression."""
    pixels = image.astype(np.float32) / 255
    if rng.random() < 0.25:
        streak = np.zeros((15, 15), np.float32)
        reach = np.clip(rng.normal(0, 3.5, 2), -7, 7).round().astype(int)
        cv2.line(streak, (7 - reach).tolist(), (7 + reach).tolist(), 1.0)
        pixels = cv2.filter2D(pixels, -1, streak / streak.sum())
    elif rng.random() < 0.15:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.7, 2))
    exposure = rng.uniform(0.25, 0.7) if rng.random() < 0.25 else rng.uniform(0.8, 1.25)
    pixels = pixels.clip(0, 1) ** rng.uniform(0.75, 1.35) * exposure * rng.uniform(0.9, 1.1, 3)
    if rng.random() < 0.3:
        pixels += rng.normal(0, rng.uniform(0.003, 0.02), pixels.shape)
    spoilt = (255 * pixels.clip(0, 1)).round().astype(np.uint8)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 90))]
        spoilt = cv2.imdecode(cv2.imencode(".jpg", spoilt, quality)[1], cv2.IMREAD_COLOR)
    return spoilt


def class_shares(labels: np.ndarray) -> Tensor:
    """(classes, 2 rows, 2 columns), from labels at the backbone's input size. Unlabelled pixels count for no class."""
    masks = torch.from_numpy(labels)[None] == torch.arange(len(Label))[:, None, None]
    return functional.avg_pool2d(masks.float(), PATCH // UPSAMPLING).half()


def encode(backbone: Backbone, image: np.ndarray, grid: tuple[int, int]) -> Tensor:
    return backbone(image[None], grid)[0, ..., -CHANNELS:].half().cpu()


def plan_samples(labels: np.ndarray, rng: np.random.Generator) -> list[tuple[int, Label | None]]:
    """The number of each sample's image and the class that it is aimed at, shuffled."""
    plan: list[tuple[int, Label | None]] = [(number, None) for number in TRAINING]
    for label, count in AIMED.items():
        # Images that show only a sliver of the class come up less often.
        weights = np.minimum((labels == label).mean(axis=(1, 2)), 0.04)
        ranks = (np.arange(count) + 0.5) / count * weights.sum()
        plan += [(int(number), label) for number in np.searchsorted(weights.cumsum(), ranks)]
    return [plan[k] for k in rng.permutation(len(plan))]


def training_samples(folder: Path, cache: Path, backbone: Backbone) -> list[Samples]:
    """Augmented samples, one group for each grid."""
    labels = np.stack([read_labels(folder, number) for number in TRAINING])
    plan = plan_samples(labels, np.random.default_rng(0))
    ends = np.round(np.cumsum([0, *GRIDS.values()]) * len(plan)).astype(int)
    groups = []
    for grid, start, end in zip(GRIDS, ends, ends[1:], strict=False):
        file = cache / f"training-{grid[0]}x{grid[1]}-{start}-{end}.safetensors"
        if not file.exists():
            rng, size = np.random.default_rng(grid), (grid[0] * PATCH, grid[1] * PATCH)
            features, shares = [], []
            for number, label in plan[start:end]:
                aim = None
                if label is not None:
                    aim = (rng.choice(np.argwhere(labels[number] == label)) / labels.shape[1:])[::-1]
                corners = random_corners(grid[0] / grid[1], aim, rng)
                image = spoil(crop(read_image(folder, number), corners, size, cv2.INTER_LINEAR), rng)
                features.append(encode(backbone, image, grid))
                shares.append(class_shares(crop(labels[number], corners, size, cv2.INTER_NEAREST)))
            save_file(Samples(torch.stack(features), torch.stack(shares))._asdict(), file)
            print(f"features of {end} of {len(plan)} samples", flush=True)
        groups.append(Samples(**load_file(file)))
    return groups


def held_out_features(folder: Path, cache: Path, backbone: Backbone) -> Tensor:
    file = cache / f"held-out-{HELD_OUT_GRID[0]}x{HELD_OUT_GRID[1]}.safetensors"
    if not file.exists():
        features = [encode(backbone, read_image(folder, number), HELD_OUT_GRID) for number in HELD_OUT]
        save_file({"features": torch.stack(features)}, file)
    return load_file(file)["features"]


def label_loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Cross-entropy, and one minus a soft IoU in which every class counts alike, however rare."""
    log_chances, labelled = logits.log_softmax(dim=1), shares.sum(dim=1, keepdim=True)
    cross_entropy = -(shares * log_chances).sum() / labelled.sum()
    chances = log_chances.exp()
    overlap = (chances * shares).sum(dim=(0, 2, 3))
    union = (chances * labelled + shares).sum(dim=(0, 2, 3)) - overlap
    # With the slack, a class that the batch lacks is still charged for the cells wrongly given to it.
    slack = 0.002 * labelled.sum()
    return cross_entropy + (1 - (overlap + slack) / (union + slack)).mean()


def train(groups: list[Samples], steps: int, batch: int = 8) -> LabelHead:
    torch.manual_seed(0)
    head = LabelHead()
    matrices, others = ([p for p in head.parameters() if (p.ndim > 1) == wanted] for wanted in (True, False))
    decays = [{"params": matrices, "weight_decay": 0.3}, {"params": others, "weight_decay": 0.0}]
    optimiser = torch.optim.AdamW(decays, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps, pct_start=0.05, cycle_momentum=False)
    batches: list[tuple[Samples, Tensor]] = []
    losses = []
    for step in range(1, steps + 1):
        if not batches:
            epoch = [(group, rows) for group in groups for rows in torch.randperm(len(group.shares)).split(batch)]
            batches = [epoch[k] for k in torch.randperm(len(epoch)) if len(epoch[k][1]) == batch]
        group, rows = batches.pop()
        features, shares = group.features[rows].float(), group.shares[rows].float()
        # Dropping channels for a whole image makes it harder to learn a room by heart.
        features *= functional.dropout(torch.ones(batch, 1, 1, CHANNELS), 0.2)
        loss = label_loss(head(features), shares)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 250 == 0:
            print(f"step {step}: loss {np.mean(losses[-250:]):.3f}", flush=True)
    return head


def report(head: LabelHead, folder: Path, features: Tensor) -> None:
    """Print scores in percent, over the labelled pixels of the held-out images."""
    masked = [(label, least) for label in (Label.PERSON, Label.MIRROR, Label.WINDOW) for least in (0.5, 0.8)]
    confusion, called = np.zeros((len(Label), len(Label))), np.zeros((len(masked), len(Label)))
    for number, image_features in zip(HELD_OUT, features, strict=True):
        labels = read_labels(folder, number)
        logits = functional.interpolate(head(image_features[None]), labels.shape, mode="bilinear")
        known = labels != UNLABELLED
        chances, truth = logits[0].softmax(dim=0).numpy()[:, known], labels[known]
        np.add.at(confusion, (truth, chances.argmax(axis=0)), 1)
        called += [np.bincount(truth[chances[label] > least], minlength=len(Label)) for label, least in masked]

    def iou(*labels: Label) -> float:
        rows = list(labels)
        overlap = confusion[np.ix_(rows, rows)].sum()
        return 100 * overlap / (confusion[rows].sum() + confusion[:, rows].sum() - overlap)

    present = [label for label in Label if confusion[label].any()]  # these images show no bed
    pairs = [(Label.SEAT, Label.BED), (Label.WINDOW, Label.CURTAIN), (Label.CABINET, Label.SHELVES)]
    for labels in [*((label,) for label in present), *pairs]:
        print(f"{' or '.join(label.name.lower() for label in labels):18} IoU {iou(*labels):.1f}")
    accuracy = 100 * confusion.trace() / confusion.sum()
    print(f"mean IoU {np.mean([iou(label) for label in present]):.1f}, pixels right {accuracy:.1f}")
    for (label, least), counts in zip(masked, called, strict=True):
        precision, recall = 100 * counts[label] / max(counts.sum(), 1), 100 * counts[label] / confusion[label].sum()
        print(f"{label.name.lower()} above {least}: precision {precision:.1f}, recall {recall:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nyu", type=Path, metavar="NYU_DIR")
    parser.add_argument("cache", type=Path, metavar="CACHE_DIR")
    parser.add_argument("--out", type=Path, default=LABEL_WEIGHTS, help="default: the shipped weights")
    parser.add_argument("--steps", type=int, default=3000)
    args = parser.parse_args()
    for name in (f"color/{HELD_OUT[-1]:05}.jpg", f"labels/{HELD_OUT[-1]:05}.png"):
        if not (args.nyu / name).is_file():
            parser.error(f"{args.nyu} has no {name}")
    args.cache.mkdir(parents=True, exist_ok=True)
    backbone = Backbone()
    head = train(training_samples(args.nyu, args.cache, backbone), args.steps)
    credit = {"data": "NYU Depth V2 (Silberman, Hoiem, Kohli and Fergus), in classes of Gupta, Arbeláez and Malik"}
    save_file({name: values.half().contiguous() for name, values in head.state_dict().items()}, args.out, credit)
    report(load_label_head(weights=args.out), args.nyu, held_out_features(args.nyu, args.cache, backbone))


if __name__ == "__main__":
    main()

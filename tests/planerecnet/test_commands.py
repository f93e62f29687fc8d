import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask
from safetensors.torch import load_file
from scipy.io import savemat

from neuralplane import synthetic
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.cli import main
from neuralplane.planerecnet import network, training
from neuralplane.planerecnet.checkpoints import load_network, save_network
from neuralplane.planerecnet.datasets import read_dataset
from neuralplane.planerecnet.labels import connected_masks

SIZE = 320, 240
INTRINSICS = np.array([[260, 0, 159.5], [0, 260, 119.5], [0, 0, 1]])


def run(*arguments):
    return main(["planerecnet", *map(str, arguments)])


@pytest.fixture(scope="module")
def views(showcase):
    return [showcase.render(INTRINSICS, pose, SIZE) for pose in synthetic.walk(showcase, 40)[[3, 17, 30]]]


@pytest.fixture(scope="module")
def annotated(views, tmp_path_factory):
    """As the authors lay out ScanNet, with colour that is larger than the masks."""
    root, images, entries = tmp_path_factory.mktemp("scannet"), [], []
    for name in ("color", "depth", "intrinsic"):
        (root / "scene0000_00/frame" / name).mkdir(parents=True)
    lines = ["name = 0"] * 9 + ["m_calibrationDepthIntrinsic = 260 0 159.5 0 0 260 119.5 0 0 0 1 0 0 0 0 1 "]
    (root / "scene0000_00/frame/intrinsic/scene0000_00.txt").write_text("\n".join(lines))
    for number, view in enumerate(views):
        name = f"scene0000_00/frame/color/{number}.jpg"
        Image.fromarray(view.colour).resize((648, 484)).save(root / name, quality=95)
        cv2.imwrite(str(root / f"scene0000_00/frame/depth/{number}.png"), np.rint(1000 * view.depth).astype(np.uint16))
        images.append({"id": number, "file_name": name, "width": 320, "height": 240})
        for mask in connected_masks(view.plane_ids + 1):
            runs = {
                "size": [240, 320],
                "counts": coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode(),
            }
            entries.append(
                {"image_id": number, "segmentation": runs, "plane_paras": [*view.normals[mask][0].tolist(), 1]}
            )
    (root / "train.json").write_text(json.dumps({"images": images, "annotations": entries}))
    return root / "train.json"


@pytest.fixture
def tiny_inputs(monkeypatch):
    monkeypatch.setattr(network, "PATCHES", 48)
    monkeypatch.setattr(network, "LONG_SIDE", 64)


def test_predict_finds_the_planes_of_a_photo_however_it_is_stored(views, tmp_path, capsys):
    view, tags = views[1], Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.fromarray(view.colour).save(tmp_path / "plain.png")
    Image.fromarray(np.rot90(view.colour)).convert("RGBA").save(tmp_path / "turned é.png", exif=tags)
    images, out = sorted(tmp_path.iterdir()), tmp_path / "out"
    assert run("predict", *images, "-o", out, "--intrinsics", 260, 260, 159.5, 119.5) == 0
    assert "assumed" not in capsys.readouterr().err
    record, turned = (json.loads((out / name / "planes.json").read_bytes()) for name in ("plain", "turned é"))
    assert record["planes"] == turned["planes"] and record["depth_unit"] == "median depth"

    labels, depth = np.array(Image.open(out / "plain/masks.png")), np.load(out / "plain/depth.npy")
    assert Image.open(out / "plain/overlay.jpg").size == SIZE and np.median(depth) == pytest.approx(1, abs=0.02)
    assert np.median(np.abs(np.log(depth * np.median(view.depth) / view.depth))) < 0.12
    largest = max(connected_masks(view.plane_ids + 1), key=np.sum)
    number = np.bincount(labels[largest]).argmax()
    plane, mask = record["planes"][number - 1], labels == number
    assert plane["id"] == number and (mask & largest).sum() > 0.6 * (mask | largest).sum()
    assert view.normals[largest][0] @ plane["normal"] > np.cos(np.radians(20)) and plane["offset"] > 0


def test_an_image_without_planes_gives_an_empty_result(tmp_path, capsys, tiny_inputs):
    blind = load_network()
    torch.nn.init.constant_(blind.inst_head.cate_pred.bias, -100)
    save_network(blind, tmp_path / "blind.safetensors")
    Image.new("L", (50, 31)).save(tmp_path / "a.jpg")
    assert run("predict", tmp_path / "a.jpg", "-o", tmp_path, "--weights", tmp_path / "blind.safetensors") == 0
    assert "assumed a field of view of 63°" in capsys.readouterr().err
    record = json.loads((tmp_path / "a/planes.json").read_bytes())
    assert record["planes"] == [] and record["intrinsics_source"] == "assumed"
    assert not np.array(Image.open(tmp_path / "a/masks.png")).any() and np.load(tmp_path / "a/depth.npy").shape == (
        31,
        50,
    )


def test_bad_input_gets_one_line_and_writes_nothing(annotated, tmp_path, capsys):
    good, out = annotated.parent / "scene0000_00/frame/color/0.jpg", tmp_path / "out"
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:3000])
    (tmp_path / "list.json").write_text("[1]")
    shutil.copy(good, tmp_path), shutil.copy(annotated, tmp_path)
    cases = {
        "cut.jpg is corrupt": ("predict", good, tmp_path / "cut.jpg"),
        "there is no file": ("predict", tmp_path / "none.jpg"),
        "would share a result": ("predict", good, tmp_path / "0.jpg"),
        "0.jpg is damaged": ("predict", good, "--weights", good),
        "principal point lies outside": ("predict", good, "--intrinsics", 1500, 1500, 960, 720),
        "all in pixels": ("predict", good, "--intrinsics", "nan", 1, 0.5, 0.5),
        "list.json is not a COCO": ("train", tmp_path / "list.json"),
        "as --root": ("train", tmp_path / "train.json"),
        "has no ResNet": ("train", annotated, "--imagenet", "x"),
    }
    for message, arguments in cases.items():
        assert run(*arguments, "-o", out) == 1
        error = capsys.readouterr().err
        assert message in error and error.count("\n") == 1 and not out.exists()


def test_annotations_may_be_polygons_plain_runs_or_crowds(annotated, views, tmp_path):
    table = json.loads(annotated.read_bytes())
    table["annotations"] = [
        {"image_id": 1, "segmentation": [[10, 20, 50, 20, 50, 60, 10, 60]], "plane_paras": [0, 2, 0, 3]},
        {"image_id": 1, "segmentation": {"size": [240, 320], "counts": [300 * 240, 20 * 240]}, "iscrowd": 1},
    ]
    (tmp_path / "a.json").write_text(json.dumps(table), encoding="utf-8-sig")
    (read,) = read_dataset(tmp_path / "a.json", annotated.parent).readers
    truth = read().truth
    assert truth.masks.sum() == truth.masks[0, 20:60, 10:50].sum() == 1600 and truth.normals.tolist() == [[0, 1, 0]]
    assert truth.labelled[:, :300].all() and not truth.labelled[:, 300:].any()
    np.testing.assert_allclose(truth.depth, views[1].depth, atol=6e-4)
    np.testing.assert_allclose(truth.intrinsics, INTRINSICS)


def test_the_shipped_model_scores_on_a_room_that_it_has_not_seen(annotated, capsys):
    assert run("evaluate", annotated, "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["images"] == 3 and scores["mask_ap50"] > 40 and scores["box_ap50"] > 40
    assert scores["rel"] < 0.15 and scores["orientation_deg"] < 15 and 0 < scores["boundary_accuracy_px"] <= 10


def test_ibims_files_are_read_in_our_axes(views, tmp_path, capsys, tiny_inputs):
    view = views[0]
    wall = max(connected_masks(view.plane_ids + 1), key=np.sum)
    right, down, forward = view.normals[wall][0]
    data = {"rgb": view.colour, "depth": view.depth, "edges": wall ^ np.roll(wall, 1, 0), "mask_transp": wall | True}
    data |= {"mask_invalid": view.depth > 0, "calib": np.array([[260, 0, 0], [0, 260, 0], [160.5, 120.5, 1]])}
    for kind in ("wall", "table", "floor"):
        rows = [[1, 0, 0, 0, right, forward, -down]] if kind == "wall" else np.zeros((0, 0))
        data |= {f"mask_{kind}": wall * np.uint8(kind == "wall"), f"mask_{kind}_paras": rows}
    savemat(tmp_path / "office_01.mat", {"data": data})
    truth = read_dataset(tmp_path).readers[0]().truth
    assert np.std((truth.rays * truth.depth[..., None])[truth.masks[0]] @ truth.normals[0]) < 1e-4
    assert run("evaluate", tmp_path, "--planar-depth") == 0
    printed = capsys.readouterr().out
    assert "planarity_cm" in printed and "boundary_completeness_px" in printed and "mask_ap" not in printed
    (tmp_path / "office_01.mat").write_text("broken")
    with pytest.raises(NeuralPlaneError, match=r"office_01\.mat is not"):
        read_dataset(tmp_path).readers[0]()


def test_training_on_a_capture_learns_metres_and_resumes_exactly(
    small_capture, tmp_path, capsys, monkeypatch, tiny_inputs
):
    synthetic.write_scannet(replace(small_capture, frames=small_capture.frames[:3]), tmp_path / "capture")
    command = "train", tmp_path / "capture", "--steps", 8, "--batch", 2, "--device", "cpu", "-o"
    monkeypatch.setattr(training, "SAVE_EVERY_S", 0)
    assert run(*command, tmp_path / "whole") == 0
    errors = [float(line.split("depth ")[1][:5]) for line in capsys.readouterr().err.splitlines() if "step" in line[:4]]
    assert len(errors) == 8 and errors[-1] < 0.7 * errors[0]
    assert load_network(tmp_path / "whole/weights.safetensors").metric

    def interrupt(line):
        if line.startswith("step 5"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training, "report", interrupt)
        assert run(*command, tmp_path / "broken") == 130
    assert run(*command, tmp_path / "broken", "--seed", 1) == 1 and "other data or settings" in capsys.readouterr().err
    assert run(*command, tmp_path / "broken") == 0 and "resuming after step 5" in capsys.readouterr().err
    whole, broken = (load_file(tmp_path / name / "weights.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(whole, broken, rtol=0, atol=0)

    shutil.rmtree(tmp_path / "capture/depth")
    assert run(*command, tmp_path / "none") == 1 and "has no depth maps" in capsys.readouterr().err


def test_a_resnet_trains_and_its_weights_predict(annotated, tmp_path, capsys, tiny_inputs):
    options = "--variant", "resnet50", "--from-scratch", "--steps", 1, "--batch", 1
    assert run("train", annotated, "-o", tmp_path, *options) == 0
    printed = capsys.readouterr().err
    assert all(name in printed for name in ("focal", "dice", "depth", "gradient", "normal"))
    assert load_file(tmp_path / "weights.safetensors")["backbone.layers.1.0.conv2.offset_conv.weight"].any()
    photo = annotated.parent / "scene0000_00/frame/color/0.jpg"
    assert run("predict", photo, "-o", tmp_path, "--weights", tmp_path / "weights.safetensors") == 0
    assert json.loads((tmp_path / "0/planes.json").read_bytes())["depth_unit"] == "metres"

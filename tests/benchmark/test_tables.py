import csv
import json
from dataclasses import replace

import pytest

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.benchmark import Table
from neuralplane.benchmark.scene import Result
from neuralplane.benchmark.scene_lists import find_scenes, read_scene_list

EIGHT, HUNDRED = read_scene_list("neuralplane-8"), read_scene_list("airplanes-100")


def table_of(settings, scenes, protocol="neuralplane"):
    results = tuple(Result(scene, {"chamfer": 5.0, "sc": 0.5}) for scene in scenes)
    return Table(replace(settings, protocol=protocol), results)


def test_the_built_in_lists():
    assert (len(set(EIGHT)), len(set(HUNDRED))) == (8, 100)
    assert set(EIGHT) - set(HUNDRED) == {"scene0164_03", "scene0488_01"}


@pytest.mark.parametrize(
    ("scenes", "protocol", "last_row"),
    [
        (EIGHT[::-1], "neuralplane", ["NeuralPlane, SAM", "published, scenes unconfirmed", "4.59", "0.376"]),
        (HUNDRED, "airplanes", ["PlanarSplatting", "published", "4.83", "0.532"]),
        (["31a2c91c43", "7bc286c1b6", "a", "b"], "neuralplane", ["NeuralPlane, SAM", "published, scenes unconfirmed"]),
        (EIGHT, "airplanes", ["mean"]),
        (EIGHT[1:], "neuralplane", ["mean"]),
        (HUNDRED[:8], "neuralplane", ["mean"]),
        (HUNDRED, "neuralplane", ["mean"]),
    ],
)
def test_published_rows_appear_only_beside_a_matching_run(settings, scenes, protocol, last_row):
    table = table_of(settings, scenes, protocol)
    assert list(csv.reader(table.to_csv().splitlines()))[-1][: len(last_row)] == last_row
    assert ("published" in str(table)) == bool(json.loads(table.to_json())["published"]) == (last_row != ["mean"])


def test_scene_names_stay_text_in_a_spreadsheet(settings):
    guarded, plain = ["=1+1", "@x", "-a", "3864514494", "12345e6789", "1-2", "TRUE"], ["31a2c91c43", 'a,"b"']
    table = table_of(settings, guarded + plain)
    names = [row[0] for row in csv.reader(table.to_csv().splitlines())][1:-1]
    assert names == [f"'{name}" for name in guarded] + plain
    assert [scene["scene"] for scene in json.loads(table.to_json())["scenes"]] == guarded + plain


def test_a_list_as_an_editor_saves_it(tmp_path):
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbfa \r\n\r\n# later\r\nb  # large\r\n")
    assert read_scene_list(str(tmp_path / "list.txt")) == read_scene_list("a, b") == ["a", "b"]
    assert read_scene_list(",".join(HUNDRED)) == HUNDRED
    with pytest.raises(NeuralPlaneError, match="no scene list"):
        read_scene_list(str(tmp_path / "absent.txt"))
    (tmp_path / "list.txt").write_text("a\nb\n", "utf-16")
    with pytest.raises(NeuralPlaneError, match="not UTF-8"):
        read_scene_list(str(tmp_path / "list.txt"))


@pytest.mark.parametrize("parent", ["", "scans", "data"])
def test_scenes_are_found_in_either_download(tmp_path, parent):
    (tmp_path / parent / "a").mkdir(parents=True)
    assert find_scenes(tmp_path, ["b", "a"]) == {"b": tmp_path / parent / "b", "a": tmp_path / parent / "a"}


@pytest.mark.parametrize(
    ("names", "cause"),
    [([], "empty"), (["a", "a"], "listed 2 times"), (["scans/a"], "is a path"), (["neuralplane8"], "no listed scene")],
)
def test_a_bad_list_is_named(tmp_path, names, cause):
    with pytest.raises(NeuralPlaneError, match=cause):
        find_scenes(tmp_path, names)

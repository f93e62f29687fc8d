from pathlib import Path

import av
import numpy as np
import pytest
from capture_writers import assert_same_image, save_video, smooth_views

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture import video as video_module
from neuralplane.capture.hdr import HLG, PQ
from neuralplane.capture.video import Video

FIRST = smooth_views(1)[0].colour
IMAGES = [np.roll(FIRST, 4 * number, axis=1) for number in range(20)]  # alike enough for B-frames
UNEVEN = np.cumsum([1, 1, 5, 2] * 5).tolist()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a: b.mkv", {"ticks": UNEVEN}),
        ("a.MOV", {"codec": "libx265", "pixels": "yuv420p10le", "ticks": UNEVEN}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
    ],
)
def test_every_frame_once_in_any_order(name, options, tmp_path):
    video = Video(save_video(tmp_path / name, IMAGES, **options))
    assert len(video) == 20
    for index in [*range(20), 19, 0, 13, 3, *np.random.default_rng(0).permutation(20)]:
        image = video.read(index).astype(float)
        errors = [np.abs(image - each).mean() for each in IMAGES]
        assert np.argmin(errors) == index and min(errors) < 6


def test_reading_forwards_decodes_no_frame_twice_and_skips_what_it_can(tmp_path, monkeypatch):
    video, decoded = Video(save_video(tmp_path / "a.mp4", IMAGES * 5, gop=10)), []
    frames_of = video_module._decoded_frames
    monkeypatch.setattr(video_module, "_decoded_frames", lambda c: (decoded.append(f.pts) or f for f in frames_of(c)))
    for index in 1, 2, 5, 12, 93, 94:
        assert_same_image(video.read(index), IMAGES[index % 20])
    assert len(set(decoded)) == len(decoded) < 30


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_rotation_metadata(degrees, tmp_path):
    """FFmpeg gives the angle by which to turn the frame anticlockwise."""
    stored = [np.rot90(image, -degrees // 90) for image in IMAGES[:3]]
    picture = Video(save_video(tmp_path / "a.mov", stored, rotation=degrees)).picture(1)
    assert picture.upright_size == (96, 64)
    assert_same_image(picture.read_upright(), IMAGES[1])


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_hdr_comes_out_as_the_srgb_that_it_was_made_from(transfer, tmp_path):
    colour = (FIRST * 0.8).round().astype(np.uint8)
    bt2020_from_bt709 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = ((colour / 255 + 0.055) / 1.055) ** 2.4 @ bt2020_from_bt709.T
    if transfer == HLG:
        scene = 0.265 * light
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log(np.abs(12 * scene - 0.28467)) + 0.55991)
    else:
        power = (203 * light / 10000) ** (2610 / 16384)
        signal = ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    frames = [np.rint(signal * 65535).astype(np.uint16)] * 3
    video = Video(save_video(tmp_path / "a.mov", frames, "libx265", "yuv420p10le", transfer=transfer))
    assert_same_image(video.read(1), colour)


def test_trimmed_frames_are_not_shown(tmp_path):
    video = Video(save_video(tmp_path / "a.mov", IMAGES, ticks=range(-2, 18)))
    assert len(video) == 18
    assert_same_image(video.read(0), IMAGES[2])


def test_a_broken_packet_costs_its_frame(tmp_path):
    path = save_video(tmp_path / "a.mp4", IMAGES, gop=1)
    with av.open(str(path)) as container:
        packet = list(container.demux())[7]
        with path.open("r+b") as file:
            file.seek(packet.pos)
            file.write(b"\xff" * packet.size)
    video = Video(path)
    assert_same_image(video.read(6), IMAGES[6])
    with pytest.raises(NeuralPlaneError, match=r"frame 7 of a\.mp4 cannot be decoded"):
        video.read(7)
    assert_same_image(video.read(8), IMAGES[8])


def test_an_avi_with_reordered_frames_is_refused(tmp_path):
    with pytest.raises(NeuralPlaneError, match="convert it to MP4"):
        Video(save_video(tmp_path / "a.avi", IMAGES))


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_cut_short(share, tmp_path):
    path = save_video(tmp_path / "a.mp4", IMAGES)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(NeuralPlaneError, match="no video that can be decoded"):
        Video(path)


def test_a_relative_name_like_a_url_and_tags_in_another_encoding_do_no_harm(tmp_path, monkeypatch):
    saved = save_video(tmp_path / "a.mp4", IMAGES).read_bytes()
    assert b"VideoHandler" in saved
    monkeypatch.chdir(tmp_path)
    Path("room:%d.mp4").write_bytes(saved.replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert_same_image(Video(Path("room:%d.mp4")).read(3), IMAGES[3])

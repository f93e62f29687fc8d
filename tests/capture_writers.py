"""Writers of each capture format, in its documented layout. They share no code with the readers.

Each takes a list of `View`s and a folder, and returns the path to read.
"""

import io
import json
import os
import struct
import zlib
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import lz4.block
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation


@dataclass(frozen=True)
class View:
    colour: np.ndarray  # RGB bytes
    intrinsics: np.ndarray  # the centre of the top-left pixel is 0
    pose: np.ndarray  # world from camera, OpenCV axes
    depth: np.ndarray  # metres

    @property
    def size(self):
        return self.colour.shape[1], self.colour.shape[0]

    @property
    def pinhole(self):
        """fx, fy, cx, cy with the centre of the top-left pixel at 0.5."""
        k = self.intrinsics
        return [float(k[0, 0]), float(k[1, 1]), float(k[0, 2] + 0.5), float(k[1, 2] + 0.5)]


def shared_path(name):
    if "NEURALPLANE_SHARED" not in os.environ:
        pytest.skip("set NEURALPLANE_SHARED to the folder of shared rooms")
    return Path(os.environ["NEURALPLANE_SHARED"]) / name


def smooth_views(count=5, size=(96, 64), seed=0):
    """Random cameras, with images that differ from each other and survive compression."""
    rng = np.random.default_rng(seed)
    width, height = size
    intrinsics = np.array([[0.8 * width, 0, width / 2 + 0.25], [0, 0.82 * width, height / 2 - 1], [0, 0, 1]])
    views = []
    for _ in range(count):
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(size=3)
        colour = cv2.resize(rng.integers(40, 216, (3, 4, 3), dtype=np.uint8), size)
        views.append(View(colour, intrinsics, pose, cv2.resize(rng.uniform(1, 4, (3, 4)), size).round(3)))
    return views


def assert_same_cameras(frames, views, atol=1e-5):
    assert [(frame.width, frame.height) for frame in frames] == [view.size for view in views]
    np.testing.assert_allclose([f.intrinsics for f in frames], [v.intrinsics for v in views], atol=100 * atol)
    np.testing.assert_allclose([f.world_from_camera for f in frames], [v.pose for v in views], atol=atol)


def assert_same_image(image, expected, levels=3.0):
    assert image.shape == expected.shape and image.dtype == np.uint8
    assert np.abs(image.astype(float) - expected).mean() < levels


def save_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def save_matrix(path, matrix, separator=" "):
    save_text(path, "".join(separator.join(f"{value:.9f}" for value in row) + "\n" for row in matrix))


def save_image(path, pixels, orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"quality": 95, "compress_level": 1}
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    Image.fromarray(np.ascontiguousarray(pixels)).save(path, **options)


def save_video(path, images, codec="libx264", pixels="yuv420p", ticks=None, rotation=0, transfer=None, gop=4):
    """`ticks` are the frames' times in sixtieths of a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"crf": "10", "preset": "veryfast", "g": str(gop)} if codec.startswith("libx26") else {}
    if codec == "libx264":
        options["x264-params"] = "mbtree=0"  # with it, tiny frames can give other bytes from one run to the next
    if codec == "libx265":
        options["x265-params"] = "log-level=none:pools=none"
    with av.open(str(path), "w", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream(codec, rate=60, options=options)
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt, stream.time_base = pixels, Fraction(1, 60)
        if rotation:
            stream.set_display_rotation(rotation)
        if transfer:
            context.color_trc, context.color_primaries, context.colorspace = transfer, 9, 9
        for tick, image in zip(ticks or range(len(images)), images, strict=True):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image), format="rgb48le" if image.dtype == np.uint16 else "rgb24"
            )
            frame = frame.reformat(format=pixels, dst_colorspace=9 if transfer else None)
            frame.pts, frame.time_base = tick, Fraction(1, 60)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def _millimetres(depth):
    return np.rint(depth * 1000).astype("<u2")


def _padded(intrinsics):
    matrix = np.eye(4)
    matrix[:3, :3] = intrinsics
    return matrix


def _position_and_xyzw(pose):
    return [*pose[:3, 3].tolist(), *Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()]


def write_scannet_export(views, folder, numbers=None):
    for kind in "color", "depth":
        save_matrix(folder / f"intrinsic/intrinsic_{kind}.txt", _padded(views[0].intrinsics))
        save_matrix(folder / f"intrinsic/extrinsic_{kind}.txt", np.eye(4))
    for number, view in zip(numbers or range(len(views)), views, strict=True):
        save_image(folder / f"color/{number}.jpg", view.colour)
        save_image(folder / f"depth/{number}.png", _millimetres(view.depth))
        save_matrix(folder / f"pose/{number}.txt", view.pose)
    return folder


def sens_header(view, count, colour_codec=2, depth_codec=1):
    name, matrices = b"StructureSensor", [_padded(view.intrinsics), np.eye(4)] * 2
    return (
        struct.pack("<IQ", 4, len(name))
        + name
        + np.array(matrices, "<f4").tobytes()
        + struct.pack("<iiIIIIfQ", colour_codec, depth_codec, *view.size, *view.depth.shape[::-1], 1000.0, count)
    )


def sens_frame_header(pose, colour_length, depth_length):
    return pose.astype("<f4").tobytes() + struct.pack("<QQQQ", 0, 0, colour_length, depth_length)


def write_sens(views, folder, colour_codec=2, depth_codec=1):
    """A scan folder that holds `<its name>.sens`."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{folder.name}.sens").open("wb") as file:
        file.write(sens_header(views[0], len(views), colour_codec, depth_codec))
        for view in views:
            colour, depth = view.colour.tobytes(), _millimetres(view.depth).tobytes()
            if colour_codec:
                encoded = io.BytesIO()
                Image.fromarray(view.colour).save(encoded, {1: "PNG", 2: "JPEG"}[colour_codec], quality=95)
                colour = encoded.getvalue()
            depth = zlib.compress(depth) if depth_codec else depth
            file.write(sens_frame_header(view.pose, len(colour), len(depth)) + colour + depth)
        file.write(struct.pack("<Q", 1) + bytes(128))
    return folder


# Name -> id, and whether one focal length serves both axes
COLMAP_MODELS = {
    "SIMPLE_PINHOLE": (0, True),
    "PINHOLE": (1, False),
    "SIMPLE_RADIAL": (2, True),
    "RADIAL": (3, True),
    "OPENCV": (4, False),
    "OPENCV_FISHEYE": (5, False),
    "FULL_OPENCV": (6, False),
    "FOV": (7, False),
    "SIMPLE_RADIAL_FISHEYE": (8, True),
    "RADIAL_FISHEYE": (9, True),
    "THIN_PRISM_FISHEYE": (10, False),
    "RAD_TAN_THIN_PRISM_FISHEYE": (11, False),
    "SIMPLE_DIVISION": (12, True),
    "DIVISION": (13, False),
    "SIMPLE_FISHEYE": (14, True),
    "FISHEYE": (15, False),
    "EUCM": (16, False),
}


def write_colmap_model(views, names, folder, binary=False, model="PINHOLE", distortion=()):
    """One camera for each image. Ids run backwards and have gaps, and every second image has no keypoints."""
    model_id, one_focal = COLMAP_MODELS[model]
    text = {"cameras": "# Camera list\n", "images": "# Image list\n#   two lines for each\n", "points3D": "# Points\n"}
    packed = {part: struct.pack("<Q", 0 if part == "points3D" else len(views)) for part in text}
    for place, (view, name) in reversed(list(enumerate(zip(views, names, strict=True)))):
        index, parameters = 3 * (len(views) - place), [*view.pinhole[one_focal:], *distortion]
        tx, ty, tz, qx, qy, qz, qw = _position_and_xyzw(np.linalg.inv(view.pose))
        pose, keypoints = [qw, qx, qy, qz, tx, ty, tz], 4 * (place % 2)
        text["cameras"] += " ".join(map(str, [index, model, *view.size, *parameters])) + "\n"
        text["images"] += " ".join(map(str, [index, *pose, index, name])) + "\n"
        text["images"] += " ".join(["10.5 20.5 -1"] * keypoints) + "\n"
        packed["cameras"] += struct.pack(f"<IiQQ{len(parameters)}d", index, model_id, *view.size, *parameters)
        packed["images"] += struct.pack("<I7dI", index, *pose, index) + name.encode() + b"\0"
        packed["images"] += struct.pack("<Q", keypoints) + struct.pack("<ddq", 10.5, 20.5, -1) * keypoints
    folder.mkdir(parents=True, exist_ok=True)
    for part in text:
        (folder / f"{part}.{'bin' if binary else 'txt'}").write_bytes(packed[part] if binary else text[part].encode())
    return folder


def write_colmap(views, folder, names=None, **options):
    names = names or [f"{number}.png" for number in range(len(views))]
    for view, name in zip(views, names, strict=True):
        save_image(folder / "images" / name, view.colour)
    write_colmap_model(views, names, folder / "sparse/0", **options)
    return folder


def _transforms_camera(view):
    fx, fy, cx, cy = view.pinhole
    return {"fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy, "w": view.size[0], "h": view.size[1]}


def _opengl(pose):
    flipped = pose.copy()
    flipped[:3, 1:3] *= -1
    return flipped


def write_transforms(views, folder, per_frame=False, **top):
    """As nerfstudio writes it, with frames out of order."""
    frames = []
    for number, view in enumerate(views):
        frame = {"file_path": f"images/{number}.png", "depth_file_path": f"depths/{number}.png"}
        save_image(folder / frame["file_path"], view.colour)
        save_image(folder / frame["depth_file_path"], _millimetres(view.depth))
        frame["transform_matrix"] = _opengl(view.pose).tolist()
        frames.append(frame | (_transforms_camera(view) if per_frame else {}))
    camera = {} if per_frame else _transforms_camera(views[0])
    content = {"camera_model": "OPENCV", **camera, **top, "frames": frames[::-1]}
    save_text(folder / "transforms.json", json.dumps(content, indent=1))
    return folder


def write_tum(views, folder):
    """Depth lags colour by 11 ms. No pose falls on an image: two lie 4 ms either side, at equal distances."""
    colours, depths, poses = "# color images\n", "# depth maps\n", "# timestamp tx ty tz qx qy qz qw\n"
    for number, view in enumerate(views):
        time = 1305031102.5 + 0.25 * number
        colours += f"{time:.6f} rgb/{time:.6f}.png\n"
        depths += f"{time + 0.011:.6f} depth/{time + 0.011:.6f}.png\n"
        save_image(folder / f"rgb/{time:.6f}.png", view.colour)
        save_image(folder / f"depth/{time + 0.011:.6f}.png", np.rint(view.depth * 5000).astype(np.uint16))
        for side in -1, 1:
            pose = view.pose.copy()
            pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec([0, 0.01 * side, 0]).as_matrix()
            pose[:3, 3] += 0.01 * side
            poses += f"{time + 0.004 * side:.4f} " + " ".join(f"{x:.7f}" for x in _position_and_xyzw(pose)) + "\n"
    for name, text in ("rgb.txt", colours), ("depth.txt", depths), ("groundtruth.txt", poses):
        save_text(folder / name, text)
    return folder


def write_seven_scenes(views, folder, sequence="seq-01"):
    """The depth camera has a focal length of 585, against 525 for colour."""
    for number, view in enumerate(views):
        stem = f"{sequence}/frame-{number:06d}"
        u, v = np.meshgrid(np.arange(640), np.arange(480))
        in_colour = np.rint(240 + (v - 240) * 525 / 585).astype(int), np.rint(320 + (u - 320) * 525 / 585).astype(int)
        depth = _millimetres(cv2.resize(view.depth, (640, 480), interpolation=cv2.INTER_NEAREST))[in_colour]
        save_image(folder / f"{stem}.color.png", view.colour)
        save_image(folder / f"{stem}.depth.png", np.where(depth == 0, 65535, depth).astype(np.uint16))
        save_text(folder / f"{stem}.pose.txt", "".join("".join(f"{x:.7e}\t " for x in row) + "\n" for row in view.pose))
    return folder


def write_stray(views, folder, numbered=True, per_frame=False):
    """The first frame of the video is stamped before time zero, as the app does."""
    columns = ["timestamp", "frame"] * numbered + ["x", "y", "z", "qx", "qy", "qz", "qw"]
    columns += ["fx", "fy", "cx", "cy", "distortion_center_x", "distortion_center_y"] * per_frame
    rows = [columns]
    for number, view in enumerate(views):
        k = view.intrinsics
        row = [5000 + number / 60, f"{number:06d}"] * numbered + _position_and_xyzw(view.pose)
        rows.append(row + [k[0, 0], k[1, 1], k[0, 2], k[1, 2], "", ""] * per_frame)
        save_image(folder / f"depth/{number:06d}.png", _millimetres(view.depth))
        save_image(folder / f"confidence/{number:06d}.png", np.full(view.depth.shape, 2, np.uint8))
    save_text(folder / "odometry.csv", "".join(", ".join(map(str, row)) + "\n" for row in rows))
    save_matrix(folder / "camera_matrix.csv", views[-1].intrinsics, ", ")
    save_video(folder / "rgb.mp4", [view.colour for view in views], "libx265", ticks=range(-1, len(views) - 1))
    return folder


def _hidden_corner(view):
    mask = np.full(view.colour.shape[:2], 255, np.uint8)
    mask[:8, :16] = 0
    return mask


def _deflated(depth):
    return zlib.compress(depth.astype("<f4").tobytes(), 1, wbits=-15)


def write_scannetpp_iphone(views, folder, depth_encoding="lz4", colmap_step=1):
    """As downloaded. The video is one frame longer than the poses, and the masks hide the top-left 16×8 pixels."""
    iphone, names = folder / "iphone", [f"frame_{number:06d}" for number in range(len(views))]
    save_video(iphone / "rgb.mkv", [view.colour for view in [*views, views[0]]])
    masks = [np.dstack([_hidden_corner(view)] * 3) for view in [*views, views[0]]]
    save_video(iphone / "rgb_mask.mkv", masks, "ffv1", "gray")
    depths = np.array([cv2.resize(view.depth, (256, 192), interpolation=cv2.INTER_NEAREST_EXACT) for view in views])
    blocks = [
        lz4.block.compress(_millimetres(depth).tobytes(), store_size=False)
        if depth_encoding == "lz4"
        else _deflated(depth)
        for depth in depths
    ]
    framed = b"".join(struct.pack("<I", len(block)) + block for block in blocks)
    (iphone / "depth.bin").write_bytes(_deflated(depths) if depth_encoding == "stream" else framed)
    entries = {
        name: {"pose": np.eye(4).tolist(), "aligned_pose": view.pose.tolist(), "intrinsic": view.intrinsics.tolist()}
        for name, view in zip(names, views, strict=True)
    }
    save_text(iphone / "pose_intrinsic_imu.json", json.dumps(entries))
    registered = [f"video/{name}.jpg" for name in names[::colmap_step]]
    write_colmap_model(views[::colmap_step], registered, iphone / "colmap", model="OPENCV", distortion=[0.0] * 4)
    return folder


def write_scannetpp_dslr(views, folder):
    """An equidistant fisheye. The masks hide the top-left 16×8 pixels, and the last photo is a test frame."""
    dslr, frames = folder / "dslr", []
    for number, view in enumerate(views):
        k, stem = view.intrinsics, f"DSC{number:05d}"
        bent = np.dstack(np.meshgrid(*map(np.arange, view.size))).astype(np.float32)
        straight = cv2.fisheye.undistortPoints(bent.reshape(-1, 1, 2), k, np.zeros(4), P=k).reshape(bent.shape)
        fisheye = cv2.remap(view.colour, straight, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for kind, masks, colour in ("", "anon", fisheye), ("_undistorted", "undistorted", view.colour):
            save_image(dslr / f"resized{kind}_images/{stem}.JPG", colour)
            save_image(dslr / f"resized_{masks}_masks/{stem}.png", _hidden_corner(view))
        stored = _opengl(view.pose)[[1, 0, 2, 3]] * [[1], [1], [-1], [1]]
        frames.append({"file_path": f"{stem}.JPG", "mask_path": f"{stem}.png", "transform_matrix": stored.tolist()})
    names = [frame["file_path"] for frame in frames]
    write_colmap_model(views, names, dslr / "colmap", model="OPENCV_FISHEYE", distortion=[0.0] * 4)
    for kind, model in ("", "OPENCV_FISHEYE"), ("_undistorted", "PINHOLE"):
        content = _transforms_camera(views[0]) | {
            "camera_model": model,
            "frames": frames[:-1],
            "test_frames": frames[-1:],
        }
        save_text(dslr / f"nerfstudio/transforms{kind}.json", json.dumps(content))
    return folder

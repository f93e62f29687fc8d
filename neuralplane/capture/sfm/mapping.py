"""pycolmap's features, matching and global mapper, set for speed and for the same result every time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pycolmap
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neuralplane.base.parallel import core_count
from neuralplane.capture.sfm.pairs import choose_pairs
from neuralplane.capture.sfm.thinning import Reduced

SEED = 0
FEATURES = 1200
TRACKS_PER_IMAGE = 300
MIN_SHARED_POINTS = 8
USUAL_FOCAL_LENGTH = 0.8  # of a phone's main camera, in image widths; the mapper refines it
DIAGONAL_35MM = 43.27


def find_features(images: Sequence[Reduced], database: Path) -> None:
    """Images of one size and one focal length share a camera."""
    cameras: dict[tuple, int] = {}
    pycolmap.Database.open(database).close()
    folder = images[0].file.parent
    for image in images:
        reader, key = pycolmap.ImageReaderOptions(), (image.size, image.focal_35mm)
        if key in cameras:
            reader.existing_camera_id = cameras[key]
        else:
            cameras[key] = len(cameras) + 1
            focal = image.focal_35mm and image.focal_35mm / DIAGONAL_35MM * np.hypot(*image.size) / max(image.size)
            reader.default_focal_length_factor = focal or USUAL_FOCAL_LENGTH
        # One at a time, so that the ids follow the order of the images and not that of the threads.
        pycolmap.import_images(database, folder, pycolmap.CameraMode.SINGLE, [image.file.name], reader)

    options = pycolmap.FeatureExtractionOptions(num_threads=core_count())
    options.sift.max_num_features = FEATURES
    options.sift.peak_threshold = 0.0005  # painted walls have little contrast
    options.sift.max_num_orientations = 1
    options.sift.first_octave = 0 if max(images[0].size) > 640 else -1  # a small image is enlarged first
    names = [image.file.name for image in images]
    pycolmap.extract_features(database, folder, names, extraction_options=options, device=pycolmap.Device.cpu)


def match_features(database: Path, alike: int) -> None:
    with pycolmap.Database.open(database) as opened:
        images = sorted(opened.read_all_images(), key=lambda image: image.name)
        descriptors = [np.array(opened.read_descriptors(image.image_id).data).reshape(-1, 128) for image in images]
    listing = database.with_name("pairs.txt")
    listing.write_text("".join(f"{images[a].name} {images[b].name}\n" for a, b in choose_pairs(descriptors, alike)))
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.mergedict({"random_seed": SEED, "max_error": 2.5, "min_num_trials": 30, "max_num_trials": 500})
    pycolmap.match_image_pairs(
        database,
        pycolmap.FeatureMatchingOptions(num_threads=core_count()),
        pycolmap.ImportedPairingOptions(match_list_path=listing),
        verification,
        pycolmap.Device.cpu,
    )


def map_largest_part(database: Path) -> pycolmap.Reconstruction | None:
    """The global mapper crosses stretches where the camera mostly turns, at which the incremental one stops."""
    pycolmap.set_random_seed(SEED)
    # The few matches across a blurred stretch may be all that holds the track together.
    calibration = pycolmap.ViewGraphCalibrationOptions(
        random_seed=SEED, relpose_min_num_inliers=15, relpose_max_error=1.5
    )
    pycolmap.calibrate_view_graph(database, calibration)
    # One thread, since sums in another order would give other cameras.
    options = pycolmap.GlobalPipelineOptions(num_threads=1, random_seed=SEED, multiple_models=False)
    options.mapper.mergedict(
        {
            "track_required_tracks_per_view": TRACKS_PER_IMAGE,
            "min_tri_angle_deg": 0.6,
            "ba_num_iterations": 2,
            "skip_retriangulation": True,
        }
    )
    options.mapper.bundle_adjustment.ceres.solver_options.max_num_iterations = 20
    parts = pycolmap.global_mapping(database, database.parent, database.with_name("parts"), options)
    return max(map(_without_loose_images, parts.values()), key=lambda part: part.num_reg_images(), default=None)


def lacks_parallax(database: Path) -> bool:
    """Whether neighbours match, but one homography explains nearly every pair. The mapper would invent a path."""
    kinds = pycolmap.TwoViewGeometryConfiguration
    with pycolmap.Database.open(database) as opened:
        matched = [pair.config for pair in opened.read_two_view_geometries()[1] if len(pair.inlier_matches)]
        flat = sum(kind in (kinds.PLANAR, kinds.PANORAMIC, kinds.PLANAR_OR_PANORAMIC) for kind in matched)
        return flat >= max(opened.num_images() - 1, 0.97 * len(matched))


def _without_loose_images(model: pycolmap.Reconstruction) -> pycolmap.Reconstruction:
    """Keep the largest group that shares points. The mapper gives the others a position too, but an arbitrary one."""
    seen = [
        (element.image_id, index)
        for index, point in enumerate(model.points3D.values())
        for element in point.track.elements
    ]
    images = list(model.reg_image_ids())
    kept = set()
    if seen:
        sees = coo_array((np.ones(len(seen)), np.array(seen).T), shape=(max(images) + 1, model.num_points3D())).tocsr()
        groups = connected_components(sees @ sees.T >= MIN_SHARED_POINTS)[1]
        kept = set(np.flatnonzero(groups == np.bincount(groups).argmax()))
    for image in images:
        if image not in kept:
            model.deregister_frame(model.image(image).frame_id)
    return model

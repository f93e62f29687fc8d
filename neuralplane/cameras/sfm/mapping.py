"""Matches, and pycolmap's global mapper, set for speed and for the same result every time."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path

import numpy as np
import pycolmap
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neuralplane.base.parallel import core_count, parallel_map
from neuralplane.cameras.sfm.pairs import choose_pairs
from neuralplane.cameras.sfm.photos import Reduced
from neuralplane.cameras.sift import Features, find_sift, match_pair

SEED = 0
FEATURES = 1200
TRACKS_PER_IMAGE = 200
MIN_SHARED_POINTS = 8
IMAGES_PER_PRINCIPAL_POINT = 50
MAX_OFF_CENTRE = 0.04  # of the diagonal
USUAL_FOCAL_LENGTH = 0.8  # of a phone's main camera, in image widths; the mapper refines it
DIAGONAL_35MM = 43.27


def add_images(images: Sequence[Reduced], database: Path) -> None:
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


def match_images(images: Sequence[Reduced], database: Path, alike: int) -> None:
    """Fill the database that `add_images` made, in which the images count from 1."""

    def extract(image: Reduced) -> Features:
        return find_sift(np.array(Image.open(image.file).convert("L")), FEATURES)

    features = parallel_map(extract, images, "features")
    pairs = choose_pairs([found.descriptors for found in features], alike)
    matched = parallel_map(lambda pair: match_pair(features[pair[0]], features[pair[1]]), pairs, "matches")
    with pycolmap.Database.open(database) as opened:
        for number, found in enumerate(features, 1):
            opened.write_keypoints(number, (found.pixels + 0.5).astype(np.float32))  # COLMAP's centres are at 0.5
        for (first, second), matches in zip(pairs, matched, strict=True):
            if len(matches):
                opened.write_matches(first + 1, second + 1, matches.astype(np.uint32))
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.mergedict({"random_seed": SEED, "max_error": 2.5, "min_num_trials": 30, "max_num_trials": 200})
    threads = pycolmap.GeometricVerifierOptions(num_threads=core_count())
    pycolmap.geometric_verification(database, threads, two_view_geometry_options=verification)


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
    model = max(map(_without_loose_images, parts.values()), key=lambda part: part.num_reg_images(), default=None)
    return model and _with_principal_point(model)


def _with_principal_point(model: pycolmap.Reconstruction) -> pycolmap.Reconstruction:
    """The mapper holds it at the image's centre. Ten pixels of error there bend a room by several centimetres."""
    if model.num_reg_images() < IMAGES_PER_PRINCIPAL_POINT * model.num_cameras():
        return model
    freed, options = copy(model), pycolmap.BundleAdjustmentOptions(refine_principal_point=True, print_summary=False)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.solver_options.mergedict({"num_threads": 1, "max_num_iterations": 20})
    unknowns = pycolmap.BundleAdjustmentConfig()
    for image in freed.reg_image_ids():
        unknowns.add_image(image)
    unknowns.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    pycolmap.create_default_bundle_adjuster(options, unknowns, freed).solve()
    # It runs away if the camera turned too little to show it.
    shifts = [
        np.hypot(x.principal_point_x - x.width / 2, x.principal_point_y - x.height / 2) / np.hypot(x.width, x.height)
        for x in freed.cameras.values()
    ]
    return freed if max(shifts) < MAX_OFF_CENTRE else model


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

"""A video without poses."""

from functools import partial
from pathlib import Path

from neuralplane.base.config import CaptureConfig
from neuralplane.capture.description import Description, Shot
from neuralplane.capture.listing import VIDEO_SUFFIXES, files_named, only_file
from neuralplane.capture.loose_files import unused_files
from neuralplane.capture.panoramas import marked
from neuralplane.capture.video import Video, frame_name


def find(path: Path) -> Path | None:
    return files_named(path, VIDEO_SUFFIXES)


def describe(found: Path, named: CaptureConfig) -> Description:
    video = Video(only_file(found, VIDEO_SUFFIXES))
    shots = [Shot(frame_name(index), partial(video.picture, index)) for index in range(len(video))]
    notes = unused_files(video.path.parent, {Path(named.poses), Path(named.intrinsics)})
    return Description("video", video.path, marked(shots), False, notes=notes, posed=False, is_video=True)

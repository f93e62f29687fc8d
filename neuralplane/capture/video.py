"""Frames of a video file by number. Reading them in increasing order decodes no frame twice."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import av
import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import Picture, UnusableFrame, check_frame_count, check_image_size
from neuralplane.capture.digests import file_digest
from neuralplane.capture.hdr import HLG, PQ, to_standard_range


def frame_name(index: int) -> str:
    return f"frame_{index:06d}.jpg"


class Video:
    """Frames are numbered from 0 in the order shown, and no frame is dropped or repeated to even out the rate."""

    def __init__(self, path: Path, with_trimmed_frames: bool = False) -> None:
        """`with_trimmed_frames` counts the frames that the file holds but tells players to skip."""
        self.path = path
        self._options = {"ignore_editlist": "1"} if with_trimmed_frames else {}
        self._lock = threading.Lock()
        self._times: list[int] = []
        self._key_times: list[int] = []
        self._decoder: Iterator[av.VideoFrame] = iter(())
        self._current: av.VideoFrame | None = None
        try:
            self._index()
            self._container = self._open()
            first = next(_decoded_frames(self._container))
        except (av.FFmpegError, IndexError, StopIteration) as error:
            raise NeuralPlaneError(
                f"{path} holds no video that can be decoded; if it was cut short in copying, copy it again"
            ) from error
        self._size, self._turns = (first.width, first.height), round(first.rotation / 90) % 4

    def __len__(self) -> int:
        return len(self._times)

    def picture(self, index: int) -> Picture:
        if not 0 <= index < len(self):
            raise UnusableFrame(f"it is not in {self.path.name}")
        return Picture(partial(self.read, index), partial(self.digest, index), self._size, self._turns)

    def digest(self, index: int) -> bytes:
        return self._file_digest + index.to_bytes(4)

    def read(self, index: int) -> np.ndarray:
        """RGB bytes, as stored."""
        with self._lock:
            try:
                frame = self._frame_at(self._times[index])
            except av.FFmpegError, IndexError:
                frame = self._current = None
            if frame is None or frame.is_corrupt:
                raise UnusableFrame(f"frame {index} of {self.path.name} cannot be decoded")
            width, height = self._size
            if frame.color_trc in (HLG, PQ):
                return to_standard_range(
                    frame.to_ndarray(width=width, height=height, format="rgb48le"), frame.color_trc
                )
            return np.ascontiguousarray(frame.to_ndarray(width=width, height=height, format="rgb24"))

    @cached_property
    def _file_digest(self) -> bytes:
        return file_digest(self.path, blocks=4096)

    def _open(self) -> av.container.InputContainer:
        container = av.open(self.path, container_options=self._options)  # a string could be taken for a URL or pattern
        container.streams.video[0].codec_context.thread_type = "AUTO"
        return container

    def _index(self) -> None:
        with self._open() as container:
            stream = container.streams.video[0]
            check_frame_count(stream.frames, self.path)
            check_image_size((stream.codec_context.width, stream.codec_context.height), self.path)
            if container.format.name == "avi" and stream.codec_context.has_b_frames:
                raise NeuralPlaneError(f"{self.path} does not store the order of its frames; convert it to MP4")
            for packet in container.demux(stream):
                if packet.pts is None:
                    continue
                if packet.is_keyframe:
                    self._key_times.append(packet.pts)
                if not packet.is_discard:
                    self._times.append(packet.pts)
                    check_frame_count(len(self._times), self.path)
        self._times.sort()
        self._key_times.sort()

    def _frame_at(self, time: int) -> av.VideoFrame | None:
        keys_before = bisect_right(self._key_times, time)
        now = None if self._current is None else self._current.pts
        if now is None or now > time or keys_before > bisect_right(self._key_times, now) + 1:
            self._seek(time, keys_before - 1)
        while self._current is not None and (self._current.pts or 0) < time:
            self._current = next(self._decoder, None)
        return self._current if self._current is not None and self._current.pts == time else None

    def _seek(self, time: int, key: int) -> None:
        """Start decoding at or before `time`. A seek can land late, so try an earlier key frame, then the start."""
        for start in key, key - 1, 0:
            if start > 0:
                self._container.seek(self._key_times[start], stream=self._container.streams.video[0])
            else:
                self._container = self._open()
            self._decoder = _decoded_frames(self._container)
            self._current = next(self._decoder, None)
            if start <= 0 or (self._current is not None and (self._current.pts or 0) <= time):
                return


def _decoded_frames(container: av.container.InputContainer) -> Iterator[av.VideoFrame]:
    """A broken packet costs its own frame, and decoding goes on."""
    for packet in container.demux(container.streams.video[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue
        yield from (frame for frame in frames if isinstance(frame, av.VideoFrame))

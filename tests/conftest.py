import os
from pathlib import Path

import pytest

from neuralplane import synthetic
from neuralplane.base.config import CaptureConfig
from neuralplane.capture.views import choose_views, read_sensor_depth


@pytest.fixture(scope="session")
def shared():
    """The folder of real rooms and released runs, which is no part of the repository."""
    return Path(os.environ.get("NEURALPLANE_SHARED") or pytest.skip("NEURALPLANE_SHARED is not set"))


@pytest.fixture(scope="session")
def showcase():
    return synthetic.showcase_room()


@pytest.fixture(scope="session")
def small_capture(showcase):
    return synthetic.render_capture(showcase, synthetic.walk(showcase, 40)[:16], size=(320, 240))


@pytest.fixture(scope="session")
def small_views(small_capture):
    return choose_views(small_capture, CaptureConfig())


@pytest.fixture(scope="session")
def small_depth(small_capture, small_views):
    return read_sensor_depth(small_capture, small_views)

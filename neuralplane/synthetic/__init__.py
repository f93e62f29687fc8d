"""Generated rooms with known planes, and a renderer for them. They serve the demo, the tests and training."""

from neuralplane.synthetic.camera import PHONE, Camera
from neuralplane.synthetic.captures import render_capture, true_mesh, write_scannet
from neuralplane.synthetic.fixed_rooms import bare_object, hall, showcase_room
from neuralplane.synthetic.paths import casual_walk, orbit, random_view, walk
from neuralplane.synthetic.random_rooms import generate_room
from neuralplane.synthetic.scene import Rendering, Scene
from neuralplane.synthetic.tracker import true_poses

__all__ = [
    "PHONE",
    "Camera",
    "Rendering",
    "Scene",
    "bare_object",
    "casual_walk",
    "generate_room",
    "hall",
    "orbit",
    "random_view",
    "render_capture",
    "showcase_room",
    "true_mesh",
    "true_poses",
    "walk",
    "write_scannet",
]

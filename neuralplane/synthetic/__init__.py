"""Generated rooms with known planes, and a renderer for them. They serve the demo, the tests and training."""

from neuralplane.synthetic.captures import render_capture, true_mesh, write_scannet
from neuralplane.synthetic.fixed_rooms import bare_object, showcase_room
from neuralplane.synthetic.paths import orbit, random_view, walk
from neuralplane.synthetic.random_rooms import generate_room
from neuralplane.synthetic.scene import Rendering, Scene

__all__ = [
    "Rendering",
    "Scene",
    "bare_object",
    "generate_room",
    "orbit",
    "random_view",
    "render_capture",
    "showcase_room",
    "true_mesh",
    "walk",
    "write_scannet",
]

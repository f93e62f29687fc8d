"""`Plane` and `PlaneMap`, as users get them, and the files that hold them."""

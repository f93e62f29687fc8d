"""PlaneRecNet (Xie et al., BMVC 2021): the planes and the depth of one image. docs/planerecnet.md is its manual."""

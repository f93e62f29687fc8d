"""Stage 2: what one image alone says about its normals and relative depth."""

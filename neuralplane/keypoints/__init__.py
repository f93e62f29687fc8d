"""Stage 3: sparse matches, triangulated at the given poses, and the refinement of those poses."""

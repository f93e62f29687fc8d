"""Stage 6: the density and coplanarity fields, in which the views' primitives meet."""

"""The density and coplanarity fields, in which the views' primitives meet, with the parser and their kernels."""

"""A plane map in the forms that other tools open: textured models, floor plans and per-frame images."""

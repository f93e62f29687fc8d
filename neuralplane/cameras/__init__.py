"""Where the images were taken from: features, structure from motion, checks and adjustment."""

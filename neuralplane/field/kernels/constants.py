"""Numbers that all versions of a kernel share."""

PRIME_Y, PRIME_Z = 2654435761, 805459861  # the spatial hash of Teschner et al., as instant-ngp uses it
CELL_BIAS = 20_000  # keeps cells positive: that hash gives (x, y, z) and (x, -y, -z) the same slot half the time
BETA_1, BETA_2, EPSILON = 0.9, 0.99, 1e-15

OCCUPANCY_CELL_M = 0.08
MARCH_STEP_M = 0.06
MARCH_STEPS = 200

MAX_LOG_DENSITY = 7.0
MIN_LIGHT = 1e-13  # behind a solid surface; any less would lead to subnormal numbers, which are slow

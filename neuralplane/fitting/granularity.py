"""Coarser and finer maps of one run, as changes to the settings that it was drawn with."""

from dataclasses import replace

from neuralplane.base.config import MapConfig


def coarser(config: MapConfig) -> MapConfig:
    """Doors, pictures and boards become part of their wall, and small planes are left out."""
    return replace(config, max_distance_m=2 * config.max_distance_m, min_area_m2=5 * config.min_area_m2, insets=False)


def finer(config: MapConfig) -> MapConfig:
    """Smaller steps part two planes, and smaller planes are kept."""
    return replace(config, max_distance_m=config.max_distance_m / 2, min_area_m2=config.min_area_m2 / 3, insets=True)


REGROUPINGS = {"coarse": coarser, "fine": finer}

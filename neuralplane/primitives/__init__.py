"""Planar segments in each view, each with a plane. They are never matched between views."""

"""Cameras for a video or photos that came without them, by structure from motion."""

"""Thin bridges into other programs. They hold no part of the method."""

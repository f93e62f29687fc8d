"""Shared by all stages; knows none of them."""

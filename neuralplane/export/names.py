"""File names made from users' text."""

import re

LONGEST = 60  # characters; a file system takes 255 bytes


def plain_name(text: str) -> str:
    """One part of a path, with no space or separator, so that it can also stand in an OBJ or MTL statement."""
    return re.sub(r"[^\w.-]|^\.", "_", text[-LONGEST:]) or "_"

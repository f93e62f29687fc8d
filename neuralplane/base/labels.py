"""What a pixel shows."""

from enum import IntEnum


class Label(IntEnum):
    """The 40 classes that Gupta, Arbeláez and Malik drew from NYU Depth V2, merged. The values index the label head."""

    OTHER = 0  # clutter, lamps, clothes and bathroom fittings
    WALL = 1
    FLOOR = 2  # with its mats
    CEILING = 3
    DOOR = 4
    WINDOW = 5  # the frame, the glass and the view through it
    CURTAIN = 6  # blinds and shower curtains too
    MIRROR = 7
    PICTURE = 8  # whiteboards too
    CABINET = 9  # dressers and night stands too
    SHELVES = 10  # with their books
    TABLE = 11  # counters and desks too
    SEAT = 12  # chairs and sofas
    BED = 13
    SCREEN = 14  # televisions
    PERSON = 15


UNLABELLED = 255  # in the maps of a stored run that had no labels

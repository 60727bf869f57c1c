"""Which coincidences the first spiking layers look for."""

from typing import NamedTuple

STRIDE = 2
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))


class Ring(NamedTuple):
    """Eight features: an onset here and now, with one at a distance in each direction.

    Each feature has two neurons at a site, one for each polarity of the onset at the centre.
    """

    radius: int
    ages: tuple[int, ...]
    """The age bins in which the other onset may lie."""
    opposite: bool = False
    """Whether it has the other polarity, as the far side of an object does."""


RINGS = (
    Ring(1, (1,)),
    Ring(1, (2, 3)),
    Ring(2, (0,)),
    Ring(2, (0, 1), opposite=True),
    Ring(3, (1,)),
    Ring(3, (2,)),
    Ring(5, (0, 1), opposite=True),
    Ring(7, (0, 1)),
    Ring(10, (0, 1, 2), opposite=True),
)

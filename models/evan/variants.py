"""EvAn as published, with one change at a time, at its best, and dense."""

from oddspike.models.evan.network import EvanNetwork, EvanSettings
from oddspike.models.surfaces.model import SurfaceModel


class EvanPublished(SurfaceModel):
    network_type = EvanNetwork
    defaults = EvanSettings(steps=900, polarities=1, learning_rate=0.1, scoring="frame")


class EvanDilated(EvanPublished):
    defaults = EvanPublished.defaults.overridden({"dilation_px": 4})


class EvanLocal(EvanPublished):
    defaults = EvanPublished.defaults.overridden({"scoring": "local"})


class Evan(EvanPublished):
    defaults = EvanSettings(
        steps=1600, dilation_px=4, position=True, optimiser="adam", learning_rate=1e-3
    )


class EvanDense(Evan):
    defaults = Evan.defaults.overridden({"dense": True})

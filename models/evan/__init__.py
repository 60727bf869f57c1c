"""EvAn (Annamalai, Chakraborty and Thakur, 2021): a sparse cGAN that predicts time surfaces."""

from oddspike.lazy import lazy_exports

_HOMES = {"ToMemorySurface": "transform"}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)

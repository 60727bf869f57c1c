"""To be deleted once runs and sweeps import from ``detectors.training``."""

from oddspike.pipeline.detectors.training import (  # noqa: F401
    MAX_SEED,
    origin,
    require_sensible,
    train,
    training_folder,
)

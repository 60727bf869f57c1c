"""``snn``: coincidence detectors on the chip, and a nearest-pattern read-out on the host."""

from oddspike.engine import Backend
from oddspike.model import FitOptions, TrainingData
from oddspike.models.spiking.model import SpikingDetector
from oddspike.models.spiking.patterns import Patterns


class DefaultSnn(SpikingDetector):
    readout_type = Patterns

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "DefaultSnn":
        # Training needs torch, which detection must not load.
        from oddspike.models.spiking.default_training import fit_default

        return cls(*fit_default(data, options, backend))

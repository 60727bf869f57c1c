"""The spiking detectors. Their training needs torch, which detection must not load."""

from oddspike.engine import Backend
from oddspike.model import FitOptions, TrainingData
from oddspike.models.spiking.hybrid.readout import Patterns
from oddspike.models.spiking.model import SpikingDetector
from oddspike.models.spiking.predictive.readout import Forecast


class DefaultSnn(SpikingDetector):
    """Coincidence neurons on the chip, and a nearest-pattern read-out on the host."""

    readout_type = Patterns

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "DefaultSnn":
        from oddspike.models.spiking.hybrid.training import fit_patterns

        return cls(*fit_patterns(data, options, backend, cls.supervised))


class SupervisedSnn(DefaultSnn):
    """The control: the same detector, which also learns from the real anomalies of ``val/``."""

    supervised = True


class PredictiveSnn(SpikingDetector):
    """Three trained layers foretell the coincidences of the next window."""

    readout_type = Forecast

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "PredictiveSnn":
        from oddspike.models.spiking.predictive.training import fit_forecast

        return cls(*fit_forecast(data, options, backend))

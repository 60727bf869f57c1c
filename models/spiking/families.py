"""The detectors with a read-out. Their training needs torch, which detection must not load."""

from oddspike.engine import Backend
from oddspike.model import FitOptions, TrainingData
from oddspike.models.spiking.hybrid.readout import PrototypeReadout
from oddspike.models.spiking.model import SpikingDetector
from oddspike.models.spiking.predictive.readout import Forecast


class HybridSnn(SpikingDetector):
    """Coincidence neurons on the chip, and a nearest-prototype read-out on the host."""

    readout_type = PrototypeReadout

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "HybridSnn":
        from oddspike.models.spiking.hybrid.training import fit_hybrid

        return cls(*fit_hybrid(data, options, backend, cls.supervised))


class SupervisedSnn(HybridSnn):
    """The control: the same detector, which also learns from the real anomalies of ``val/``."""

    supervised = True


class PredictiveSnn(SpikingDetector):
    """Three trained layers predict the coincidences of the next window."""

    readout_type = Forecast

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "PredictiveSnn":
        from oddspike.models.spiking.predictive.training import fit_forecast

        return cls(*fit_forecast(data, options, backend))

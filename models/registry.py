"""The table of model names. Each model's module is imported only when it is used."""

from importlib import import_module

from oddspike.errors import unknown_choice
from oddspike.model import Model

MODELS = {
    "snn": "spiking.default:DefaultSnn",
    "snn-predictive": "spiking.predictive:PredictiveSnn",
    "snn-supervised": "spiking.supervised:SupervisedSnn",
    "event-rate": "event_rate:EventRate",
}


def find_model(name: str) -> type[Model]:
    """The class of the model with this name."""
    if name not in MODELS:
        raise unknown_choice("model", name, MODELS)
    module, cls = MODELS[name].split(":")
    return getattr(import_module(f"oddspike.models.{module}"), cls)

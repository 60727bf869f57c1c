"""The table of model names. Each model's module is imported only when it is used."""

from importlib import import_module

from oddspike.errors import unknown_choice
from oddspike.model import Model

MODELS = {
    "snn": "spiking.onchip.model:Snn",
    "snn-hybrid": "spiking.families:HybridSnn",
    "snn-predictive": "spiking.families:PredictiveSnn",
    "snn-supervised": "spiking.families:SupervisedSnn",
    "event-rate": "controls.event_rate:EventRate",
    "hats": "controls.hats.model:Hats",
    "evan": "evan.variants:Evan",
    "evan-published": "evan.variants:EvanPublished",
    "evan-dilated": "evan.variants:EvanDilated",
    "evan-local": "evan.variants:EvanLocal",
    "evan-dense": "evan.variants:EvanDense",
    "conv-ae": "dense.autoencoder:ConvAutoencoder",
    "convlstm-ae": "dense.convlstm:ConvLstmAutoencoder",
    "future-frame": "dense.future_frame:FutureFrame",
    "anogan-image": "dense.anogan:AnoGanImage",
    "anogan-feature": "dense.anogan:AnoGanFeature",
    "prednet": "dense.prednet:PredNet",
}


def find_model(name: str) -> type[Model]:
    """The class of the model with this name."""
    if name not in MODELS:
        raise unknown_choice("model", name, MODELS)
    module, cls = MODELS[name].split(":")
    return getattr(import_module(f"oddspike.models.{module}"), cls)


def is_spiking(name: str) -> bool:
    """Whether the named model has a network for a chip. Its module is not imported."""
    return MODELS[name].startswith("spiking.")

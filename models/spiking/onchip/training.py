"""Training the detector to tell normal activity from synthetic anomalies, by gradients."""

import torch
from torch import Tensor
from torch.nn import functional

from oddspike.engine import Backend
from oddspike.errors import OddspikeError, notify
from oddspike.model import FitOptions, TrainingData
from oddspike.models.spiking.encoding import Encoding
from oddspike.models.spiking.hybrid.settings import refuse_hybrid_settings
from oddspike.models.spiking.onchip.activity import Activity, measure_activity
from oddspike.models.spiking.onchip.crops import KINDS, NORMAL, CropSampler
from oddspike.models.spiking.onchip.design import Design, SnnSettings, designs
from oddspike.models.spiking.onchip.evidence import assemble
from oddspike.models.spiking.onchip.features import feature_layers
from oddspike.models.spiking.onchip.module import SnnModule
from oddspike.models.spiking.scene import choose_encoding
from oddspike.models.training.loop import seeded, train
from oddspike.models.training.muon import MuonObjective
from oddspike.models.training.threads import one_thread
from oddspike.network import Network

_STEPS, _FULL_S, _LEAST_SHARE = 6000, 90.0, 0.2
_BATCH, _LEARNING_RATE = 256, 0.04
_NORMAL_WEIGHT, _KIND_WEIGHT, _NOVEL_SHARE = 3.0, 1.0, 0.125
_EDGE_PRICE, _PATTERN_PRICE, _POSITION_PRICE = 0.02, 0.005, 0.01


@one_thread()
def fit_snn(
    data: TrainingData, options: FitOptions, backend: Backend
) -> tuple[Encoding, Network, int]:
    """Choose a network that fits the chip, train it, and add the layers that gather evidence."""
    refuse_hybrid_settings(options.settings)
    settings = SnnSettings().overridden(options.settings)
    design = _largest_design(settings, options, choose_encoding(data.normal, data.sensor_size))
    features = feature_layers(trained_module(design, data, options), design)
    model = assemble(design, features, measure_activity(design, features, data.normal, backend))
    return model.encoding, model.network, model.messages_per_score


def trained_module(design: Design, data: TrainingData, options: FitOptions) -> SnnModule:
    """The module after training on crops of ``data.normal``."""
    sampler = CropSampler(data.normal, design.encoding, options.seed)
    with seeded(options.seed):
        module = SnnModule(design)
    objective = MuonObjective(module.parameters(), lambda *b: _loss(module, *b), _LEARNING_RATE)
    # Long training on little data learns its agents by heart.
    share = min(max((sampler.duration_s / _FULL_S) ** 0.75, _LEAST_SHARE), 1)
    train(
        module,
        [objective],
        lambda rng: [torch.from_numpy(array) for array in sampler.draw(rng, _BATCH)],
        steps=round(share * _STEPS),
        options=options,
        label="snn",
    )
    return module


def _largest_design(settings: SnnSettings, options: FitOptions, scene: Encoding) -> Design:
    chip = options.chip
    for i, design in enumerate(designs(settings, chip, scene)):
        with seeded(0):
            features = feature_layers(SnnModule(design), design)
        if chip.fits(assemble(design, features, Activity.everywhere(design, features)).network):
            if i:
                height, width = design.encoding.view
                notify(
                    f"to fit {chip.name}, the network sees {width}×{height} pixels, and its layers "
                    f"have {', '.join(map(str, design.widths))} channels."
                )
            return design
    raise OddspikeError(
        f"not even the smallest network fits {chip.name}. Each of its layers needs a core of its "
        "own, so give more --cores."
    )


def _loss(
    module: SnnModule, offsets: Tensor, spikes: Tensor, centres: Tensor, kinds: Tensor
) -> Tensor:
    edges, patterns = module.features(offsets, spikes, centres)
    n_normal, n_novel = len(kinds) // 2, int(_NOVEL_SHARE * len(kinds))
    # Features that are each common, but never fire together: novelty that needs no distortion.
    # The features get no gradient from it, as silence would be their easiest answer.
    donors = torch.randint(n_normal, (n_novel, patterns.shape[1]), device=kinds.device)
    usual, novel = patterns.detach()[:n_novel], patterns.detach().gather(0, donors)
    heads, usual, novel = module.log_odds(
        torch.cat([patterns, usual, novel]), torch.cat([centres, centres[:n_novel].repeat(2, 1)])
    ).split([len(kinds), n_novel, n_novel])
    log_odds = heads[:, :-1].logsumexp(1)
    normal, anomalous = log_odds.split(n_normal)
    decision = _NORMAL_WEIGHT * functional.softplus(normal) + functional.softplus(-anomalous)
    named = kinds.masked_fill(kinds == len(KINDS) - 1, NORMAL)
    kind = functional.cross_entropy(heads[:, :-1], named, ignore_index=NORMAL)
    novelty = _NORMAL_WEIGHT * functional.softplus(usual[:, -1]) + functional.softplus(
        -novel[:, -1]
    )
    placed = module.patterns.position, module.mixing.position
    positions = sum(waves.square().sum() for waves in placed if waves is not None)
    return (
        decision.mean() / 2
        + _KIND_WEIGHT * kind
        + _NOVEL_SHARE * novelty.mean()
        + _EDGE_PRICE * edges.mean()
        + _PATTERN_PRICE * patterns.mean()
        + _POSITION_PRICE * positions / patterns.shape[1]
    )

"""Training the hybrid detector."""

from contextlib import closing
from itertools import cycle, islice

from oddspike.engine import Backend
from oddspike.errors import OddspikeError
from oddspike.model import FitOptions, TrainingData
from oddspike.models.spiking.encoding import Encoding
from oddspike.models.spiking.hybrid.activity_drop import learn_activity
from oddspike.models.spiking.hybrid.coincidence import RINGS, coincidence_layers
from oddspike.models.spiking.hybrid.examples import Examples, joined
from oddspike.models.spiking.hybrid.patches import Patches
from oddspike.models.spiking.hybrid.prototypes import learn_bank, learn_contrast
from oddspike.models.spiking.hybrid.readout import PrototypeReadout
from oddspike.models.spiking.hybrid.settings import HybridSettings
from oddspike.models.spiking.layers import to_network
from oddspike.models.spiking.scene import (
    choose_encoding,
    interlaced_if_slow,
    require_activity,
    spread_over,
)
from oddspike.models.spiking.synthetic import ANOMALIES
from oddspike.models.training.loop import scaled_steps
from oddspike.models.training.threads import one_thread
from oddspike.network import Network
from oddspike.progress import progress

_CLIPS, _MIN_CLIPS, _MAX_PATCHES, _STEPS = 2500, 30, 1_000_000, 6000
_ACTIVITY_CLIPS = 200
_SILENCED = {"distortions": "prototypes", "place": "positions", "novelty": "novelty"}


@one_thread()
def fit_hybrid(
    data: TrainingData, options: FitOptions, backend: Backend, supervised: bool
) -> tuple[Encoding, Network, PrototypeReadout]:
    """The read-out learns from the integer network's own spikes, so quantisation costs nothing."""
    settings = HybridSettings().overridden(options.settings)
    if supervised and not any(clip.truth and clip.truth.intervals for clip in data.labelled):
        raise OddspikeError(
            "snn-supervised learns from labelled anomalies, but val/ has none. Add recordings to "
            "val/ and their rows to labels.csv, or simulate with --val."
        )
    encoding = interlaced_if_slow(choose_encoding(data.normal, data.sensor_size))
    rings = [ring for part, group in RINGS.items() if part != settings.without for ring in group]
    network = to_network(coincidence_layers(rings), encoding, backend)
    with closing(backend.engine(network)) as engine:
        examples = Examples(data.normal, encoding, network, engine, options.seed)
        parts = learn_activity(
            map(examples.counts, islice(spread_over(data.normal), _ACTIVITY_CLIPS))
        )
        normal, anomalous = _draw(examples, max(scaled_steps(_CLIPS, options), _MIN_CLIPS))
        require_activity(min(len(normal.features), len(anomalous.features)))
        anomalous_sets = [anomalous]
        if supervised:
            clips = progress(data.labelled, "labelled clips", unit="clip")
            real_normal, real_anomalous = map(
                joined, zip(*map(examples.labelled, clips), strict=True)
            )
            require_activity(len(real_anomalous.features), "the labelled anomalies")
            normal, anomalous_sets = joined([normal, real_normal]), [anomalous, real_anomalous]
    parts |= learn_contrast(
        normal,
        anomalous_sets,
        encoding.cells,
        settings.dimensions,
        settings.patterns,
        _STEPS,
        options,
    )
    parts |= learn_bank(
        normal, settings.bank_dimensions, settings.bank_patterns, settings.novelty, options.seed
    )
    if settings.without in _SILENCED:
        parts[_SILENCED[settings.without]] *= 0
    return encoding, network, PrototypeReadout(**parts)


def _draw(examples: Examples, n_clips: int) -> tuple[Patches, Patches]:
    """Normal and anomalous patches from as many clips each, or fewer if the scene is busy."""
    normal, anomalous, n_patches = [], [], 0
    for kind in progress(islice(cycle(ANOMALIES), n_clips), "examples", n_clips, "clip"):
        normal.append(examples.normal())
        anomalous.append(examples.anomalous(kind))
        n_patches += len(normal[-1].features) + len(anomalous[-1].features)
        if n_patches > _MAX_PATCHES:
            break
    return joined(normal), joined(anomalous)

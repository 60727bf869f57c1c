"""Training the nearest-pattern detectors."""

from contextlib import closing
from itertools import cycle, islice
from typing import Literal

from pydantic import Field, NonNegativeFloat

from oddspike.engine import Backend
from oddspike.errors import OddspikeError
from oddspike.model import FitOptions, TrainingData
from oddspike.models.settings import Settings
from oddspike.models.spiking.encoding import Encoding
from oddspike.models.spiking.hybrid.activity_drop import learn_lull
from oddspike.models.spiking.hybrid.coincidence import RINGS, coincidence_layers
from oddspike.models.spiking.hybrid.examples import Examples, joined
from oddspike.models.spiking.hybrid.patches import Patches
from oddspike.models.spiking.hybrid.prototypes import learn_bank, learn_rivals
from oddspike.models.spiking.hybrid.readout import Patterns
from oddspike.models.spiking.layers import to_network
from oddspike.models.spiking.scene import (
    choose_encoding,
    interlaced_if_slow,
    require_activity,
    spread_over,
)
from oddspike.models.spiking.synthetic import ODDITIES
from oddspike.models.training.loop import scaled_steps
from oddspike.models.training.threads import one_thread
from oddspike.network import Network
from oddspike.progress import progress

_CLIPS, _MIN_CLIPS, _MAX_PATCHES, _STEPS = 2500, 30, 1_000_000, 6000
_LULL_CLIPS = 200
Part = Literal["motion", "contour", "width", "distortions", "place", "novelty"]
_SILENCED = {"distortions": "rivals", "place": "places", "novelty": "novelty"}


class PatternSettings(Settings):
    dimensions: int = Field(default=16, ge=1, le=64)
    patterns: int = Field(default=24, ge=1, le=1024)
    bank_dimensions: int = Field(default=24, ge=1, le=64)
    bank_patterns: int = Field(default=64, ge=1, le=1024)
    novelty: NonNegativeFloat = 1.5
    without: Literal["nothing", Part] = "nothing"
    """A part of the design to leave out, for ablations."""


@one_thread()
def fit_patterns(
    data: TrainingData, options: FitOptions, backend: Backend, supervised: bool
) -> tuple[Encoding, Network, Patterns]:
    """The read-out learns from the integer network's own spikes, so quantisation costs nothing."""
    settings = PatternSettings().overridden(options.settings)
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
        parts = learn_lull(map(examples.counts, islice(spread_over(data.normal), _LULL_CLIPS)))
        normal, odd = _draw(examples, max(scaled_steps(_CLIPS, options), _MIN_CLIPS))
        require_activity(min(len(normal.features), len(odd.features)))
        rivals = [odd]
        if supervised:
            clips = progress(data.labelled, "labelled clips", unit="clip")
            real_normal, real_odd = map(joined, zip(*map(examples.labelled, clips), strict=True))
            require_activity(len(real_odd.features), "the labelled anomalies")
            normal, rivals = joined([normal, real_normal]), [odd, real_odd]
    parts |= learn_rivals(
        normal, rivals, encoding.cells, settings.dimensions, settings.patterns, _STEPS, options
    )
    parts |= learn_bank(
        normal, settings.bank_dimensions, settings.bank_patterns, settings.novelty, options.seed
    )
    if settings.without in _SILENCED:
        parts[_SILENCED[settings.without]] *= 0
    return encoding, network, Patterns(**parts)


def _draw(examples: Examples, n_clips: int) -> tuple[Patches, Patches]:
    """Normal and odd patches from as many clips each, or fewer if the scene is busy."""
    normal, odd, n_patches = [], [], 0
    for oddity in progress(islice(cycle(ODDITIES), n_clips), "examples", n_clips, "clip"):
        normal.append(examples.normal())
        odd.append(examples.odd(oddity))
        n_patches += len(normal[-1].features) + len(odd[-1].features)
        if n_patches > _MAX_PATCHES:
            break
    return joined(normal), joined(odd)

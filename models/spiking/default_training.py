"""Training the default spiking detector."""

from contextlib import closing
from itertools import islice

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from oddspike.engine import Backend
from oddspike.errors import OddspikeError
from oddspike.model import FitOptions, TrainingData
from oddspike.models.settings import Settings
from oddspike.models.spiking.coincidence import Coincidences
from oddspike.models.spiking.encoding import Encoder, Encoding
from oddspike.models.spiking.examples import Examples, joined
from oddspike.models.spiking.lull import learn_lull
from oddspike.models.spiking.patterns import Patterns
from oddspike.models.spiking.pooling import Pool
from oddspike.models.spiking.rings import RINGS
from oddspike.models.spiking.rivalry import learn_bank, learn_rivals
from oddspike.models.spiking.scene import choose_encoding, spread_over
from oddspike.models.spiking.synthetic import ODDITIES
from oddspike.models.training import scaled_steps
from oddspike.network import Network
from oddspike.progress import progress

_CLIPS, _MIN_CLIPS, _STEPS = 1500, 30, 5000
_MIN_PATCHES, _LULL_CLIPS = 20, 200


class DefaultSettings(Settings):
    dimensions: PositiveInt = 16
    patterns: PositiveInt = 24
    bank_dimensions: PositiveInt = 24
    bank_patterns: PositiveInt = 64
    novelty: NonNegativeFloat = 1.5


def fit_default(
    data: TrainingData, options: FitOptions, backend: Backend
) -> tuple[Encoding, Network, Patterns]:
    """The read-out learns from the integer network's own spikes, so quantisation costs nothing."""
    settings = DefaultSettings().overridden(options.settings)
    encoding = choose_encoding(data.normal, data.sensor_size)
    network = backend.convert(Coincidences(RINGS), np.ones((1, 1, *encoding.shape), np.float32))
    oddities = list(ODDITIES)
    with closing(backend.engine(network)) as engine:
        pool = Pool(network, encoding)
        lull = learn_lull(
            pool(engine.run(Encoder(encoding)(clip.events, 0, clip.n_windows)))
            for clip in islice(spread_over(data.normal), _LULL_CLIPS)
        )
        examples = Examples(data.normal, encoding, engine, pool, options.seed)
        clips = range(max(scaled_steps(_CLIPS, options), _MIN_CLIPS))
        pairs = [
            (examples.normal(), examples.odd(oddities[i % len(oddities)]))
            for i in progress(clips, "examples", unit="clip")
        ]
    normal, odd = map(joined, zip(*pairs, strict=True))
    del pairs
    if min(len(normal.features), len(odd.features)) < _MIN_PATCHES:
        raise OddspikeError(
            "the training recordings show almost no moving edges, so there is nothing to learn. "
            "Record the scene while it is active, or use --model event-rate for a still one."
        )
    rivals = learn_rivals(
        normal,
        odd,
        encoding.cells,
        dimensions=settings.dimensions,
        n_patterns=settings.patterns,
        steps=_STEPS,
        options=options,
    )
    bank = learn_bank(
        normal,
        dimensions=settings.bank_dimensions,
        n_patterns=settings.bank_patterns,
        weight=settings.novelty,
        seed=options.seed,
    )
    return encoding, network, Patterns(**rivals, **bank, **lull)

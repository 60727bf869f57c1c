import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from oddspike.errors import OddspikeError
from oddspike.models.evan.transform import ToMemorySurface
from oddspike.recording import make_events


@pytest.fixture(scope="module")
def recordings(drifting_squares):
    return [drifting_squares(seed) for seed in (0, 1)]


@pytest.fixture(scope="module")
def learned(recordings):
    return ToMemorySurface.fit(recordings, effort=0.3)


@pytest.mark.parametrize(
    ("surface", "expected"),
    [("plain", [0.875, 0.625, 0.375]), ("exponential", np.exp([-0.5, -1.5, -2.5]))],
)
def test_fixed_surfaces_by_hand(recordings, surface, expected):
    """The first event is lone noise. The second, beside it, is half a window later."""
    events = make_events([3, 4, 30], [5, 5, 30], np.array([0, 25_000, 149_000]) + 10**9, 1)
    out = ToMemorySurface.fit(recordings, surface=surface)(events)
    assert out.shape == (3, 2, 34, 45) and np.count_nonzero(out) == 3
    assert_allclose(out[:, 1, 5, 4], expected, atol=0.003)


def test_the_learned_surface_is_zero_where_nothing_happened(recordings, learned):
    plain = ToMemorySurface.fit(recordings, surface="plain")(recordings[0].events)
    out = learned(recordings[0].events)
    assert len(out) == 40 and not out[plain == 0].any()
    assert out[plain > 0].mean() == pytest.approx(0.5, abs=0.1)


def test_the_learned_surface_tells_when_a_pixel_fired(learned):
    bins = 0.7 * torch.eye(4)
    rebuilt = learned.memory.decoder(learned.memory(bins)[:, None] / learned.memory.gain)
    assert (rebuilt - bins).square().mean() < bins.var(0, correction=0).mean() / 2


def test_the_penalty_makes_it_sparser(recordings, learned):
    strict = ToMemorySurface.fit(recordings, effort=0.3, sparsity=1.0)
    n_strict, n_usual = (np.count_nonzero(t(recordings[0].events)) for t in (strict, learned))
    assert n_strict < 0.8 * n_usual


def test_it_composes_in_tonic_and_takes_no_events(recordings, learned):
    from tonic.transforms import Compose

    events = recordings[0].events
    assert_array_equal(Compose([learned])(events), learned(events))
    assert learned(events[:0]).shape == (0, 2, 34, 45)


def test_mixed_sensors_are_refused(recordings, drifting_squares):
    with pytest.raises(OddspikeError, match="one sensor size"):
        ToMemorySurface.fit([*recordings, drifting_squares(0, size=(64, 64))])

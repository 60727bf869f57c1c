"""A table's clock: told apart from rows that are merely out of order."""

import numpy as np
import pytest

from oddspike.data import read

pytestmark = pytest.mark.filterwarnings("ignore::oddspike.errors.OddspikeWarning")


def read_table(folder, events):
    np.savez(folder / "a.npz", **{name: events[name] for name in "xytp"})
    return read(folder / "a.npz", (240, 180), time_unit="us").events


@pytest.mark.parametrize("n_events", [20, 3000, 1 << 16])
@pytest.mark.parametrize(
    ("span_us", "starts_us"),
    [(4_000_000, [0, 0]), (300_000, [0, 0, 0]), (300_000, [10**7] * 2), (10**6, [10**9, 0])],
)
def test_a_table_whose_clock_resets_keeps_its_length(
    tmp_path, random_events, n_events, span_us, starts_us
):
    parts = [random_events(n_events, seed=i) for i in range(len(starts_us))]
    for part, start_us in zip(parts, starts_us, strict=True):
        part["t"] = np.linspace(start_us, start_us + span_us, n_events)
    stored = np.concatenate(parts)
    found = read_table(tmp_path, stored)
    assert found["t"][-1] - found["t"][0] == span_us * len(parts)
    assert np.array_equal(found["x"], stored["x"])


ORDERS = {
    "shuffled": lambda events: np.random.default_rng(0).permutation(len(events)),
    "reversed": lambda events: np.arange(len(events))[::-1],
    "by polarity": lambda events: np.argsort(-events["p"], kind="stable"),
    "by row": lambda events: np.argsort(events["y"], kind="stable"),
    "by pixel": lambda events: np.lexsort([events["x"], events["y"]]),
    "a late packet": lambda events: np.r_[:500, 600:2500, 500:600, 2500 : len(events)],
}


@pytest.mark.parametrize("n_events", [3000, 200_000])
@pytest.mark.parametrize("order", ORDERS)
def test_a_table_in_another_order_is_sorted(tmp_path, random_events, order, n_events):
    events = random_events(n_events, span_us=8_000_000)
    assert np.array_equal(read_table(tmp_path, events[ORDERS[order](events)])["t"], events["t"])

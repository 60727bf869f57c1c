import numpy as np
import pytest

from oddspike.recording import NOISE_ID
from oddspike.simulator import Clip, load_scenario, record
from oddspike.simulator.rendering.renderer import Frame
from oddspike.simulator.sensor import DARK_LEVEL, SENSORS


@pytest.fixture
def shine(lone):
    """Show a sensor of 8×8 pixels an even brightness for each millisecond."""

    def run(brightness, **sensor):
        changes = {f"sensor.{key}": value for key, value in sensor.items()}
        scenario, frame = lone(changes | {"camera.width": 8, "camera.height": 8}), Frame(8, 8)
        frame.image[:], frame.changed = brightness[0], np.arange(64, dtype=np.int32)
        chip, rows = SENSORS[scenario.sensor.model](scenario, frame, [0]), []
        for i, value in enumerate(brightness[1:]):
            frame.image[:] = value
            rows.append(chip.sense(frame, 1000 * i, 1000 * (i + 1)))
        return np.concatenate(rows)

    return run


def from_log(level):
    return 0.2 * np.exp(level) - DARK_LEVEL


@pytest.mark.parametrize(("change", "frames"), [(1.5, 100), (-1.5, 100), (1.3, 2), (0.19, 7)])
def test_a_ramp_gives_the_analytic_count_and_times(shine, change, frames):
    events = shine(from_log(np.linspace(0, change, frames + 1)))
    expected_us = np.arange(1, abs(change) // 0.2 + 1) * 0.2 / abs(change) * 1000 * frames
    assert len(events) == 64 * len(expected_us)
    np.testing.assert_allclose(events[events[:, 1] == 9, 0], expected_us, atol=1.1)
    assert (events[:, 2] == (change > 0)).all()


def test_the_low_pass_delays_a_step_as_a_first_order_filter(shine):
    events = shine(from_log(np.append(0, np.full(200, 0.9))), cutoff_hz=10)
    expected_us = -np.log(1 - np.arange(1, 5) * 0.2 / 0.9) / (2 * np.pi * 10) * 1e6
    np.testing.assert_allclose(events[events[:, 1] == 0, 0], expected_us, atol=10)


def test_the_refractory_period_spaces_a_flash_out(shine):
    events = shine(from_log(np.append(0, np.full(10, 1.5))), refractory_us=700)
    assert np.diff(events[events[:, 1] == 0, 0]).tolist() == [700] * 6


def test_thresholds_vary_between_pixels(shine):
    events = shine(from_log(np.linspace(0, 1, 101)), threshold_sd=0.03)
    thresholds = np.array([events[events[:, 1] == i, 0][0] for i in range(64)]) / 1e5
    assert (thresholds.mean(), thresholds.std()) == pytest.approx((0.2, 0.03), abs=0.01)


def test_flicker_in_the_dark_is_quiet(shine):
    assert not len(shine([0, 0.002, 0, 0.002]))


def test_the_frame_difference_sensor_forgets_small_steps(shine):
    events = shine([0.5, 0.508, 0.516, 0.9, 0.89], model="frame-difference")
    assert events[events[:, 1] == 3][:, [0, 2]].tolist() == [[2000, 1], [3000, 0]]


def test_noise_has_the_stated_rates_and_hot_pixels_stay_put(lone):
    scenario = lone({"sensor.preset": "noisy", "camera.frame_us": 7000, "dataset.clip_s": 2})
    hot_sets = []
    for clip in Clip(), Clip(split="train"):
        recording = record(scenario, clip)
        events = recording.events
        assert (recording.truth.object_ids == NOISE_ID).all()
        counts = np.bincount(events["y"].astype(int) * 128 + events["x"])
        hot_sets.append(np.flatnonzero(counts > 100).tolist())
        assert len(events) == pytest.approx(2 * (128**2 * 5.1 + 8 * 200), rel=0.01)
        assert (2 * events["p"] - 1).sum() == pytest.approx(2 * 128**2 * 0.1, rel=0.4)
    assert hot_sets[0] == hot_sets[1]
    assert len(hot_sets[0]) == 8


def test_more_samples_smooth_a_slow_edge(lone):
    def largest_burst(samples):
        sliding = {"translation": {"mean": [4, 0, 0]}, "bounce": True}
        events = record(lone({"camera.samples": samples}, **sliding), Clip(duration_s=0.5)).events
        return np.bincount(events["t"][events["y"] == 64] // 1000).max()

    assert largest_burst(1) >= 7
    assert largest_burst(8) <= 4


def test_events_are_not_stacked_on_frame_times():
    t_us = record(load_scenario("conveyor"), Clip(duration_s=0.5)).events["t"]
    assert np.bincount(t_us % 1000).max() < 0.005 * len(t_us)

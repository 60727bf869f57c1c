import numpy as np

from oddspike.data import hot_pixel_mask, read
from oddspike.recording import Recording, make_events

SIZE, SPAN_US = (40, 30, 2), 10_000_000


def firing(pixels, rate_hz, stop_us=SPAN_US):
    rng = np.random.default_rng(len(pixels) + rate_hz)
    x, y = np.repeat(pixels, rate_hz * stop_us // 10**6, axis=0).T
    return make_events(x, y, rng.integers(stop_us, size=len(x)), rng.integers(2, size=len(x)))


def masked(*parts, size=SIZE):
    events = np.concatenate(parts)
    recording = Recording(events[np.argsort(events["t"])], size)
    return {(x, y) for y, x in np.argwhere(hot_pixel_mask([recording], size)).tolist()}


def test_hot_pixels_are_found_alone_in_pairs_at_corners_and_when_fitful():
    hot, noise = [(0, 0), (39, 29), (10, 10), (11, 10)], firing(list(np.ndindex(40, 30)), 1)
    stuck_for_a_while = firing([(30, 5)], 2000, stop_us=2_000_000)
    assert masked(noise, firing(hot, 30), stuck_for_a_while) == {*hot, (30, 5)}


def test_thin_lines_small_lamps_and_brief_glints_are_activity():
    line, lamp = [(x, 5) for x in range(3, 20)], [(30, 20), (31, 20), (30, 21), (31, 21)]
    assert masked(firing(line, 300), firing(lamp, 1000), firing([(9, 20)], 100, 10**6)) == set()


def test_a_hot_pixel_is_found_under_busy_traffic():
    step, y = np.divmod(np.arange(30 * 10_000), 30)
    edges = make_events(step % 40, y, step * 1000 + y, 1)  # 25 Hz at every pixel
    assert masked(edges) == set()
    assert masked(edges, firing([(20, 15)], 30)) == {(20, 15)}


def test_silence_masks_nothing():
    assert hot_pixel_mask([], SIZE).shape == (30, 40)
    assert masked(firing([(1, 1)], 0)) == set()


def test_a_real_waving_hand_is_kept_and_a_stuck_pixel_within_it_is_not(real_recordings):
    events = read(real_recordings / "waving/wave_a1.aedat4").events
    stuck = firing([(35, 65)], 400, stop_us=5_400_000)
    stuck["t"] += events["t"][0]
    found = masked(events, size=(128, 128, 2))
    assert len(found) < 20
    assert masked(events, stuck, size=(128, 128, 2)) - found == {(35, 65)}

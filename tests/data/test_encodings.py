import numpy as np
import pytest

from oddspike import data
from oddspike.errors import OddspikeError
from oddspike.recording import Recording, Truth, make_events

SIZE = (24, 18, 2)
UNIX_US = 1_700_000_000_012_345
ENCODINGS = [data.to_frames, data.to_last_times, data.to_time_surfaces, data.to_voxel_grid]


@pytest.fixture
def events(random_events):
    return random_events(size=SIZE, start_us=10_000)


@pytest.mark.parametrize("window_us", [7001, 50_000])
def test_results_equal_tonics(events, window_us):
    from tonic import functional, transforms

    frames = transforms.ToFrame(SIZE, time_window=window_us, include_incomplete=True)(events)
    assert np.array_equal(data.ToFrames(SIZE, window_us)(events), frames)
    surfaces = functional.to_timesurface_numpy(events, SIZE, window_us, 20_000, 0, True)
    ours = data.ToTimeSurfaces(SIZE, window_us, tau_us=20_000)(events)
    np.testing.assert_allclose(ours, surfaces, rtol=1e-5)
    assert np.array_equal(data.Denoise(SIZE, 9000)(events), transforms.Denoise(9000)(events))
    assert np.array_equal(data.Downscale(2)(events), transforms.Downsample(1, 0.5)(events))


def test_values_within_a_long_window():
    events = make_events([1, 1, 2], [0, 0, 3], [0, 499_999, 3_000_000], [1, 1, 0])
    arguments = events, SIZE, 4_000_000
    assert data.to_last_times(*arguments)[0, 1, 0, 1] == 0.125
    surface = data.to_time_surfaces(*arguments, tau_us=1e6)[0]
    assert surface[[1, 0], [0, 3], [1, 2]] == pytest.approx(np.exp([-3.500001, -1]))


def test_a_voxel_grid_shares_each_event_between_two_bins():
    events = make_events([0, 1, 2], [0, 0, 0], [100, 125, 200], [1, 0, 1])
    grid = data.ToVoxelGrid(SIZE, 3)(events)
    assert grid[:, 0, 0, :3].tolist() == [[1, -0.5, 0], [0, -0.5, 0], [0, 0, 1]]


def test_empty_windows_and_trailing_events_are_kept():
    events = make_events([23] * 3, [17] * 3, [0, 49_999, 200_000], [1] * 3)
    assert data.to_frames(events, SIZE)[:, 1, 17, 23].tolist() == [2, 0, 0, 0, 1]
    assert data.ToFrames(SIZE, duration_us=100_000)(events).sum(axis=(1, 2, 3)).tolist() == [2, 0]


def test_counts_pass_16_bits():
    assert data.to_frames(make_events(0, 0, np.zeros(70_000), 0), SIZE).max() == 70_000


@pytest.mark.parametrize("encode", ENCODINGS)
def test_the_clock_offset_changes_nothing_and_empty_input_works(events, encode):
    shifted = events.copy()
    shifted["t"] += UNIX_US
    assert np.array_equal(encode(events, SIZE), encode(shifted, SIZE))
    assert not encode(events[:0], SIZE).any()


@pytest.mark.parametrize("call", [*ENCODINGS, data.denoise])
def test_events_outside_the_sensor_are_refused(events, call):
    with pytest.raises(OddspikeError, match="sensor is 18×24"):
        call(events, (18, 24, 2))


def test_a_wild_jump_allocates_nothing(events):
    events["t"][-1] += 10**13
    with pytest.raises(OddspikeError, match="jump in time"):
        data.to_frames(events, SIZE)


def test_denoising_ignores_cuts_and_the_clock(events):
    whole = data.denoise(events, SIZE)
    assert 0 < len(whole) < len(events)
    events["t"] -= UNIX_US
    whole["t"] -= UNIX_US
    cuts = np.sort(np.random.default_rng(0).integers(len(events), size=200))
    parts = map(data.Denoiser(SIZE), np.split(events, cuts))
    assert np.array_equal(np.concatenate(list(parts)), whole)


def test_masked_pixels_are_dropped(events):
    mask = np.random.default_rng(0).random((18, 24)) < 0.3
    assert np.array_equal(data.DropPixels(mask)(events), events[~mask[events["y"], events["x"]]])


@pytest.mark.parametrize("size", [(8, 6, 2), (50, 7, 2), (48, 36, 2)])
def test_a_resized_pixel_has_the_events_of_the_pixel_at_its_centre(events, size):
    recording = Recording(events, SIZE, truth=Truth(object_ids=events["t"]))
    result = data.resized(recording, size)
    cols, rows = (
        ((np.arange(new) + 0.5) * old // new).astype(int)
        for old, new in zip(SIZE[:2], size, strict=False)
    )
    span = 50_000, recording.start_us, recording.end_us
    expected = data.to_frames(events, SIZE, *span)[:, :, rows][..., cols]
    assert np.array_equal(data.to_frames(result.events, size, *span), expected)
    assert np.array_equal(result.truth.object_ids, result.events["t"])
    assert np.array_equal(data.Resize(SIZE, size)(events), result.events)

import numpy as np
import pytest

from oddspike.models.spiking.encoding import Encoder, Encoding
from oddspike.models.spiking.hybrid.clips import DistortedClips
from oddspike.models.spiking.hybrid.coincidence import RINGS, Ring, coincidence_layers
from oddspike.models.spiking.hybrid.linear import affine, as_affine, nearest_prototype
from oddspike.models.spiking.layers import to_network
from oddspike.models.spiking.pooling import Pool
from oddspike.models.spiking.scene import choose_encoding
from oddspike.models.spiking.synthetic import Distortion
from oddspike.pipeline.backends import backend
from oddspike.recording import Recording, make_events
from oddspike.spikes import Spikes

DIRECTIONS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]


def test_a_burst_is_one_onset_that_ages_and_is_forgotten():
    events = make_events(3, 1, [1_000, 2_000, 30_000], 1)
    dense = Encoder(Encoding(5, 4, 8, 25_000))(events, 0, 4).to_dense()
    step, channel, y, x = np.nonzero(dense)
    assert (step.tolist(), channel.tolist()) == (list(range(7)), [1, 3, 5, 5, 7, 7, 7])
    assert (set(x), set(y)) == ({3}, {1})


def test_every_other_interlaced_step_shows_the_picture_a_pixel_up_and_left():
    events = make_events([3, 0], [1, 2], [1_000, 2_000], [1, 0])
    dense = Encoder(Encoding(5, 4, 8, 30_000, interlaced=True))(events, 0, 1).to_dense()
    spikes = [[tuple(spike) for spike in np.argwhere(step)] for step in dense]
    assert spikes == [[(0, 2, 0), (1, 1, 3)], [(1, 0, 2)], [(2, 2, 0), (3, 1, 3)], [(3, 0, 2)]]


@pytest.mark.parametrize(("interlaced", "columns_seen"), [(False, 8), (True, 16)])
def test_interlacing_shows_the_neurons_a_slow_edge_in_every_column(interlaced, columns_seen):
    encoding, fast = Encoding(16, 8, 8, 30_000, interlaced=interlaced), backend("fast")
    network = to_network(coincidence_layers(RINGS["motion"]), encoding, fast)
    x, y = np.indices((16, 8)).reshape(2, -1)
    inputs = Encoder(encoding)(make_events(x, y, x * 100_000, 1), 0, 32)
    edges = Pool(network, encoding)(fast.engine(network).run(inputs))[..., -1].sum(axis=(1, 2))
    assert np.count_nonzero(edges) == columns_seen


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("time_bin_us", [3_000, 25_000, 90_000])
def test_no_input_neuron_spikes_twice_in_a_step(time_bin_us, interlaced):
    rng = np.random.default_rng(0)
    x, y, p = rng.integers(0, 2, (3, 300))
    events = make_events(x, y, np.sort(rng.integers(0, 5_000_000, 300)), p)
    spikes = Encoder(Encoding(2, 2, 8, time_bin_us, interlaced=interlaced))(events, 0, 100)
    assert spikes.to_dense().sum() == len(spikes.index) > 0


@pytest.mark.parametrize("ring", [Ring(1, (2, 3)), Ring(2, (0,)), Ring(5, (0, 1), True)])
def test_pooled_spikes_count_the_coincidences(ring):
    encoding, fast = Encoding(21, 17, 8, 25_000), backend("fast")
    ages = np.random.default_rng(0).random((4, *encoding.shape)) < 0.2
    network = to_network(coincidence_layers([ring]), encoding, fast)
    counts = Pool(network, encoding)(fast.engine(network).run(Spikes.from_dense(ages)))
    padded, expected = np.pad(ages, [(0, 0), (0, 0), (9, 9), (9, 9)]), np.zeros((2, 3, 3, 8), int)
    for step, p, y, x in np.argwhere(ages[:, :2]):
        for i, (dy, dx) in enumerate(DIRECTIONS):
            there = padded[step, :, 9 + y + dy * ring.radius, 9 + x + dx * ring.radius]
            paired = any(there[2 * age + (p ^ ring.opposite)] for age in ring.ages)
            expected[step // 2, y // 8, x // 8, i] += paired and x % 2 == y % 2 == 0
    assert expected.any()
    assert np.array_equal(counts[..., :8], expected)


@pytest.mark.parametrize(("speed_px_s", "time_bin_us"), [(20, 45_000), (60, 21_700), (400, 3_250)])
def test_the_time_bin_follows_the_speed(boxes, speed_px_s, time_bin_us):
    encoding = choose_encoding([boxes(0, speed_px_s)], (56, 40, 2))
    assert encoding.time_bin_us == pytest.approx(time_bin_us, rel=0.1)
    assert (encoding.burst, encoding.cell_px) == (1, 8)


def test_noise_lengthens_the_burst_and_leaves_the_time_bin(boxes):
    encoding = choose_encoding([boxes(0, noise_hz=8)], (56, 40, 2))
    assert encoding.burst > 1
    assert encoding.time_bin_us == pytest.approx(21_700, rel=0.15)


def test_wide_objects_are_seen_more_coarsely(boxes):
    assert choose_encoding([boxes(0, size=(150, 140), side=24)], (150, 140, 2)).cell_px == 16


@pytest.mark.parametrize("size", [(128, 128), (240, 180), (346, 260), (1280, 720)])
def test_the_input_of_any_sensor_is_bounded(size):
    encoding = choose_encoding([Recording(make_events([], [], [], []), (*size, 2))], (*size, 2))
    assert 16_000 < np.prod(encoding.view) <= 23_000


@pytest.mark.parametrize(
    ("distortion", "speed_px_s"),
    [(Distortion(rate=2), 120), (Distortion(rate=-1), -60), (Distortion(np.eye(2) * 2), 120)],
)
def test_distorted_edges_move_at_the_distorted_speed(distortion, speed_px_s):
    y, x = np.indices((40, 40)).reshape(2, -1)
    onsets = np.stack([x, y, x * 1_000_000 // 60, np.ones_like(x)], axis=1)
    footage = DistortedClips([onsets[np.argsort(onsets[:, 2])]], Encoding(40, 40, 8, 20_000))
    x, _, t_us, p = footage.cut(np.random.default_rng(1), distortion, 300_000).T
    slope, offset = np.polyfit(x, t_us, 1)
    assert 1e6 / slope == pytest.approx(speed_px_s, rel=0.01)
    assert np.abs(t_us - slope * x - offset).max() < 100
    assert set(p) == {int(speed_px_s > 0)}


def test_a_doubled_picture_has_its_copy_at_the_given_distance():
    footage = DistortedClips([np.array([[20, 20, 100, 1]])], Encoding(40, 40, 8, 20_000))
    rng = np.random.default_rng(0)
    pairs = np.array([footage.cut(rng, Distortion(double_px=5), 300_000) for _ in range(20)])
    dx, dy, dt_us, dp = (pairs[:, 1] - pairs[:, 0]).T
    assert np.abs(np.hypot(dx, dy) - 5).max() < 0.71
    assert (set(dt_us), set(dp)) == ({0}, {0, -1})


@pytest.mark.parametrize("n_dimensions", [1, 4, 7])
def test_the_nearest_prototype_is_scipys(n_dimensions):
    from scipy.cluster.vq import vq

    points, centres = np.random.default_rng(0).normal(size=(2, 30, n_dimensions)).astype("f4")
    patterns = as_affine(centres.T, -np.square(centres).sum(axis=1) / 2)
    nearest, distance = nearest_prototype(points, patterns)
    assert np.array_equal(nearest, vq(points, centres)[0])
    np.testing.assert_allclose(distance, vq(points, centres)[1], atol=1e-3)
    assert np.array_equal(affine(points[:1], patterns), affine(points, patterns)[:1])

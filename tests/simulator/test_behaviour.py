"""Agents do what their scenario says, measured from their poses."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from oddspike.simulator import SHAPES, Clip, load_scenario
from oddspike.simulator.description.actions import built_in_actions

TORSO, HEAD, FOREARMS, FEET = 0, 1, slice(4, 6), slice(10, 12)


def velocity(poses):
    return np.nanmedian(np.diff(poses[:, 0, :, 3], axis=0), axis=0) * 100


def size(poses):
    return np.nanmean(np.linalg.norm(poses[:, 0, :, :3], axis=1), axis=0)


def turning_deg(poses):
    axes = poses[:, 0, :, :3] / size(poses)
    cosine = ((axes[1:] * axes[:-1]).sum(axis=(1, 2)) - 1) / 2
    return np.degrees(np.arccos(np.clip(np.nanmedian(cosine), -1, 1))) * 100


@pytest.fixture
def anomalous_track(tracks_of):
    def find(name, kind, index=0, changes=None):
        tracks = tracks_of(load_scenario(name, changes), Clip(kind, index))
        (track,) = [track for track in tracks if track.anomalous.any()]
        assert not track.anomalous[0]
        return track

    return find


def test_class_and_group_distributions_combine(lone, tracks_of):
    classes = {"cone": {"weight": 3, "translation": {"mean": [20, 0, 0], "sd": [4, 0, 0]}}}
    flow = {"mean": [60, 0, 0], "sd": [3, 0, 0]}
    scenario = lone(count=400, shapes=["cube", "cone"], translation=flow, classes=classes)
    speeds = {"cube": [], "cone": []}
    for track in tracks_of(scenario, seconds=0.02):
        speeds[track.agent.class_name].append(np.diff(track.agent.path(np.arange(2.0))[:, 0]))
    assert (np.mean(speeds["cube"]), np.std(speeds["cube"])) == pytest.approx((60, 3), abs=0.8)
    assert (np.mean(speeds["cone"]), np.std(speeds["cone"])) == pytest.approx((80, 5), abs=0.8)
    by_time_in_view = 3 / 80 / (3 / 80 + 1 / 60)
    assert len(speeds["cone"]) / 400 == pytest.approx(by_time_in_view, abs=0.06)


@pytest.mark.parametrize(
    ("name", "kind", "index", "expected"),
    [
        ("conveyor", "fast", 0, (150, 0)),
        ("conveyor", "slow", 0, (21, 0)),
        ("conveyor", "reverse", 0, (-60, 0)),
        ("conveyor", "cross", 0, (0, 60)),
        ("conveyor", "cross", 1, (0, -60)),
        ("lanes", "wrong-way", 0, (-100, 0)),
        ("lanes", "wrong-way", 1, (50, 0)),
        ("lanes", "wrong-speed", 0, (100, 0)),
        ("lanes", "wrong-speed", 1, (-50, 0)),
        ("lanes", "intruder", 0, (50, 0)),
    ],
)
def test_named_motions(anomalous_track, name, kind, index, expected):
    groups = ["belt"] if name == "conveyor" else ["upper", "lower"]
    track = anomalous_track(name, kind, index, {f"objects.{g}.translation.sd": 0 for g in groups})
    assert velocity(track.poses[track.anomalous])[:2] == pytest.approx(expected, abs=0.01)


def test_spin_size_and_shape(anomalous_track):
    assert turning_deg(anomalous_track("conveyor", "spin").poses) == pytest.approx(540)
    plain = anomalous_track("conveyor", "big", changes={"anomalies.big.scale": 1.0001})
    assert size(anomalous_track("conveyor", "big").poses) == pytest.approx(
        2 * size(plain.poses), rel=1e-3
    )
    shapes = [anomalous_track("conveyor", "shape", i).agent.class_name for i in range(3)]
    assert shapes == ["torus", "t-block", "teapot"]


def test_a_mid_life_anomaly_starts_and_ends(anomalous_track):
    change = {"anomalies.slow": {"scale": 2, "spin": [0, 90, 0], "speed": 0.5, "during_s": 0.5}}
    track = anomalous_track("conveyor", "slow", changes=change)
    first, last = np.flatnonzero(track.anomalous)[[0, -1]]
    before, during, after = (track.poses[i : i + 9] for i in (first - 16, first + 9, last + 7))
    assert last - first == 49
    assert size(during) == pytest.approx(2 * size(before)) == 2 * size(after)
    assert velocity(during) == pytest.approx(velocity(before) / 2) == velocity(after) / 2
    assert [turning_deg(part) for part in (before, during, after)] == pytest.approx(
        [0, 90, 0], abs=0.01
    )


def test_a_lane_changer_ends_as_a_member_of_the_other_lane(anomalous_track):
    track = anomalous_track("lanes", "lane-change")
    first, last = np.flatnonzero(track.anomalous)[[0, -1]]
    assert track.poses[[first, last], 0, 1, 3] == pytest.approx([20, -20], abs=6)
    assert velocity(track.poses[last + 1 :])[0] == pytest.approx(-100, abs=20)


@pytest.mark.parametrize("kind", ["translation", "rotation", "scale"])
def test_swarm_has_one_outlier_in_one_behaviour(anomalous_track, kind):
    for index in range(3):
        poses = anomalous_track("swarm", kind, index, {"objects.swarm.count": 4}).poses
        radii = {
            "translation": np.linalg.norm(velocity(poses) - [60, 0, 0]) / 12 / 3.035,
            "rotation": turning_deg(poses) / 90 / 3.368,
            "scale": np.linalg.norm(size(poses) / 9 - 1) / 0.15 / 3.368,
        }
        assert [name for name, radius in radii.items() if radius > 1] == [kind]


def test_counts_are_steady_and_alike_for_normal_and_anomalous_clips(tracks_of):
    scenario = load_scenario("conveyor")
    for kind in "normal", "fast":
        counts = []
        for index in range(12):
            tracks = tracks_of(scenario, Clip(kind, index))
            (count,) = set(sum(~np.isnan(track.poses[:, 0, 0, 0]) for track in tracks))
            counts.append(count)
        assert (min(counts), max(counts)) == (3, 10)
        assert np.mean(counts) == pytest.approx(6.5, abs=0.4)


def test_bouncing_keeps_an_agent_in_view_and_one_open_wall_lets_it_out(lone, tracks_of):
    flow = {"mean": [170, 110, 90]}
    (track,) = tracks_of(lone(bounce=True, size=8, translation=flow))
    assert np.abs(track.poses[:, 0, :2, 3]).max() == pytest.approx(64 - 4 * 3**0.5, abs=1)
    speeds = np.abs(np.diff(track.poses[:, 0, :, 3], axis=0))
    assert np.median(speeds, axis=0) == pytest.approx([1.7, 1.1, 0.9])
    assert len(tracks_of(lone(bounce=["right"], translation={"mean": [170, 0, 0]}))) > 1


@pytest.fixture
def acted(tracks_of):
    """Who acts; joint heights in body heights; and ground covered in body heights a second."""

    def act(action):
        people = {"count": 1, "height": 40, "speed": 30, "ground_y": 0, "rightward_share": 1}
        changes = {"figures.people": people, "anomalies": {"it": {"action": action}}}
        tracks = [
            t for t in tracks_of(load_scenario("plaza", changes), Clip("it")) if t.anomalous.any()
        ]
        poses = tracks[0].poses[tracks[0].anomalous] / 40
        return tracks, poses[..., 1, 3], np.diff(poses[:, 6:8, 0, 3].mean(axis=1)) * 100

    return act


@pytest.mark.parametrize("action", built_in_actions())
def test_every_action_is_smooth_and_stays_above_the_ground(acted, action):
    tracks, heights, _ = acted(action)
    assert heights.min() > 0.02
    assert np.nanmax(np.abs(np.diff(tracks[0].poses[..., 3], axis=0))) < 4


def test_actions_show_what_their_names_say(acted):
    assert np.median(acted("run")[2]) == pytest.approx(2.6 * 0.75)
    assert acted("fall")[1][:, HEAD].min() < 0.2
    bend = acted("bend")[1]
    assert bend[:, HEAD].min() < 0.55
    assert bend[:, 6].min() > 0.43
    assert acted("jump")[1][:, FEET].min(axis=1).max() > 0.25
    assert acted("kick")[1][:, FEET].max() > 0.5
    sit = acted("sit")[1]
    assert sit[:, 6].min() < 0.1 < 0.3 < sit[:, HEAD].min()
    assert acted("get-up")[1][[0, -1], HEAD] == pytest.approx([0.48, 0.92], abs=0.06)
    assert acted("throw")[1][:, FOREARMS].max() > 0.9
    assert acted("turn")[2][[0, -1]] == pytest.approx([0.75, -0.75], abs=0.02)
    one, other = acted("fight")[0]
    assert np.nanmin(np.linalg.norm((one.poses - other.poses)[:, HEAD, :, 3], axis=1)) < 20


def street(**people):
    changes = {f"figures.people.{key}": value for key, value in people.items()}
    return load_scenario("street", changes | {"vehicles.cars.count": 0})


def test_avoidance_removes_most_collisions(tracks_of):
    def collisions(avoid):
        tracks = tracks_of(street(avoid=avoid, count=8, depth=[-20, 20]), seconds=12)
        ground = np.stack([track.poses[::5, 6, ::2, 3] for track in tracks], axis=1)
        return sum((pdist(positions) < 7).sum() for positions in ground)

    assert collisions(True) < collisions(False) / 4


def test_a_disturbance_spreads_only_after_it_begins(tracks_of):
    calm, startled = (
        tracks_of(street(startle=startle, count=12), Clip("fall")) for startle in (0, 0.8)
    )
    onset = min(track.anomalous.argmax() for track in startled if track.anomalous.any())

    def pace(tracks, frames):
        steps = [np.diff(t.poses[frames, 6, 0, 3]) for t in tracks if not t.anomalous.any()]
        return np.nanmean(np.abs(steps))

    assert pace(startled, slice(onset)) == pytest.approx(pace(calm, slice(onset)))
    assert pace(startled, slice(onset + 80, None)) > 1.2 * pace(calm, slice(onset + 80, None))


def test_all_twelve_shapes_swarm(tracks_of):
    assert {t.agent.class_name for t in tracks_of(load_scenario("swarm"))} == set(SHAPES)

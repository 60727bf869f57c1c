"""A scripted anomaly is labelled exactly while it can be seen."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from oddspike.errors import OddspikeError
from oddspike.simulator import BUILT_IN, Clip, load_scenario, plan, record
from oddspike.simulator.agents.spawner import check_anomalies
from oddspike.simulator.labels.visibility import misses_box

FLOW = {"translation": {"mean": [30, 0, 0]}, "size": 12}
FAN = {"rotation": {"mean": [0, 0, 90]}}
COUNTED = {"sd": 90, "counted": True}
IT = Clip("it")


@pytest.fixture
def track_of(tracks_of):
    def find(scenario, index=0):
        clip = Clip("it", index)
        (track,) = [track for track in tracks_of(scenario, clip) if track.anomalous.any()]
        return track

    return find


def attitudes(track):
    return Rotation.from_matrix(track.poses[present(track), 0, :, :3])


def present(track):
    return ~np.isnan(track.poses[:, 0, 0, 0])


def rates_deg(track):
    turns = attitudes(track)
    return 100 * (turns[1:] * turns[:-1].inv()).as_rotvec(degrees=True)


def test_speed_changes_the_events_of_an_object_that_only_turns(lone):
    scenario = lone({"anomalies": {"it": {"speed": 3}}, "dataset.clip_s": 1}, **FAN)
    normal, fast = (len(record(scenario, clip).events) for clip in (Clip(), IT))
    assert fast / normal == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("speed", [3, 0, -1])
def test_a_timed_speed_changes_the_rotation_only_meanwhile(lone, track_of, speed):
    track = track_of(lone({"anomalies": {"it": {"speed": speed, "during_s": 1}}}, **FAN))
    rates, labelled = rates_deg(track)[:, 2], track.anomalous[1:]
    assert labelled.sum() == 100
    assert np.median(rates[labelled]) == pytest.approx(90 * speed, abs=1e-6)
    assert rates[[0, -1]] == pytest.approx(90)


@pytest.mark.parametrize(
    ("anomaly", "group"),
    [
        ({"speed": 3}, {}),
        ({"speed": 3, "during_s": 1}, {}),
        ({"speed": 3}, FAN | {"shapes": ["sphere"]}),
        ({"turn_deg": 90}, FAN),
        ({"turn_deg": 90}, {"translation": {"mean": [0, 0, 30]}}),
        ({"turn_deg": 360}, FLOW),
        ({"turn_deg": 180, "speed": -1}, FLOW),
        ({"speed": -1}, {"translation": {"sd": 30}, "rotation": {"sd": 90}}),
        ({"turn_deg": 40}, {"translation": {"sd": [30, 30, 0]}}),
        ({"spin": [0, 0, 540]}, FLOW | {"shapes": ["sphere"]}),
        ({"spin": 90, "during_s": 1}, FLOW | {"shapes": ["sphere"]}),
        ({"spin": [0, 540, 0]}, FLOW | {"shapes": ["cone", "cylinder", "capsule"]}),
        ({"spin": [0, 0, 540]}, FLOW | {"shapes": ["torus"]}),
        ({"offset": [40, 0, 0]}, FLOW),
        ({"shapes": ["cube"]}, FLOW | {"shapes": ["cube", "cone"]}),
        ({"shapes": ["torus"]}, {}),
        ({"scale": 2}, {}),
        ({"joins": "it", "during_s": 1}, FLOW),
        ({"replaced_by": "it"}, FLOW),
        ({"outlier": "any"}, FLOW | {"shapes": ["sphere"], "rotation": COUNTED}),
        ({"outlier": "any"}, FLOW | {"shapes": ["sphere"], "initial_rotation": COUNTED}),
        ({"outlier": "any"}, FLOW | {"initial_position": COUNTED | {"sd": [9, 0, 0]}}),
    ],
)
def test_an_object_that_would_look_normal_is_refused(lone, monkeypatch, anomaly, group):
    monkeypatch.setattr("oddspike.simulator.agents.objects._MAX_DRAWS", 50)
    with pytest.raises(OddspikeError, match=r"anomalies\.it: .* would look like a normal one"):
        record(lone({"anomalies": {"it": anomaly}}, **group), IT)


@pytest.mark.parametrize(
    ("anomaly", "group"),
    [
        ({"speed": 0}, FAN),
        ({"speed": -1}, FAN),
        ({"scale": 2}, FAN),
        ({"scale": 2, "during_s": 1}, {}),
        ({"spin": [540, 0, 0]}, {"shapes": ["cone"]}),
        ({"spin": [0, 0, 540]}, {"shapes": ["icosphere"]}),
        ({"spin": [0, 0, 540]}, {"shapes": ["sphere"], "scale": {"mean": [1.5, 1, 1]}}),
        ({"spin": [0, 0, 540]}, {"shapes": ["sphere"], "surface_noise": {"mean": 0.3}}),
        ({"speed": -1, "during_s": 1}, {"translation": {"sd": 10}}),
    ],
)
def test_a_near_case_that_shows_is_labelled(lone, track_of, anomaly, group):
    assert track_of(lone({"anomalies": {"it": anomaly}}, **group)).anomalous.sum() >= 100


def test_only_members_that_can_show_an_anomaly_get_it(lone, track_of):
    def tracks(anomaly, **group):
        scenario = lone({"anomalies": {"it": anomaly}}, **FLOW, **group)
        return [track_of(scenario, index) for index in range(8)]

    def shapes(anomaly):
        return {t.agent.class_name for t in tracks(anomaly, shapes=["cube", "sphere"])}

    assert shapes({"spin": [0, 0, 540]}) == {"cube"}
    assert shapes({"shapes": ["cube", "torus"]}) == {"torus"}
    for track in tracks({"offset": [0, 10, 0]}, spread=[0, 30, 0]):
        assert np.nanmin(track.poses[:, 0, 1, 3]) > 30


def test_figures_and_vehicles_that_would_look_normal_are_refused():
    stroll = {"actions": {"stroll": {"keys": [{"t_s": 1, "pace": 1}]}}}
    for anomaly in {"action": "stroll"}, {"replaced_by": "people"}, {"group": "cars", "speed": -1}:
        scenario = load_scenario("plaza", stroll | {"anomalies": {"it": anomaly}})
        with pytest.raises(OddspikeError, match="would look like a normal one"):
            check_anomalies(scenario, plan(scenario))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_anomaly_shows(tracks_of, name):
    scenario = load_scenario(name)
    for kind, variants in scenario.anomalies.items():
        for index in range(len(variants)):
            assert any(t.anomalous.any() for t in tracks_of(scenario, Clip(kind, index)))


@pytest.mark.parametrize("seed", range(8))
def test_a_timed_spin_keeps_its_rate_and_leaves_no_tilt(lone, track_of, seed):
    rng = np.random.default_rng(seed)
    spin, during_s = rng.uniform(-500, 500, 3), rng.uniform(0.6, 2)
    anomaly = {"spin": spin.tolist(), "during_s": during_s}
    track = track_of(lone({"anomalies": {"it": anomaly}}, initial_rotation={"sd": 30}))
    turns, rates = attitudes(track), np.linalg.norm(rates_deg(track), axis=1)
    assert (turns[-1] * turns[0].inv()).magnitude() < 1e-9
    assert np.median(rates[track.anomalous[1:]]) == pytest.approx(np.linalg.norm(spin))
    assert track.anomalous.sum() == pytest.approx(100 * during_s, abs=1)


def test_a_timed_spin_restores_the_axis_of_a_turning_object(lone, track_of):
    def rates(spin):
        return rates_deg(
            track_of(lone({"anomalies": {"it": {"spin": spin, "during_s": 1}}}, **FAN))
        )

    assert rates([100, 0, 0])[-1] == pytest.approx([0, 0, 90], abs=1e-6)
    assert rates([0, 0, 100])[:, 2].min() == pytest.approx(90)  # on its own axis, no reversal


@pytest.mark.parametrize(("spread", "lasts"), [(3, True), (60, False)])
@pytest.mark.parametrize("change", [{"offset": [0, 20, 0]}, {"turn_deg": 90}])
def test_an_object_stays_labelled_outside_its_lane(lone, tracks_of, change, spread, lasts):
    scenario = lone(
        {"anomalies": {"it": change | {"during_s": 0.7}}}, **FLOW, spread=[0, spread, 0]
    )
    outcomes = set()
    for index in range(6):
        (track,) = [t for t in tracks_of(scenario, Clip("it", index)) if t.anomalous.any()]
        y, labelled = track.poses[present(track), 0, 1, 3], track.anomalous[present(track)]
        assert abs(y[0]) <= spread and y[-1] - y[0] > 15
        assert labelled[-1] == (y[-1] > spread + 0.5)
        outcomes.add(labelled[-1])
    assert lasts in outcomes


def test_a_lurch_along_the_path_leaves_nothing_to_label(lone, track_of):
    track = track_of(lone({"anomalies": {"it": {"offset": [20, 0, 0], "during_s": 0.5}}}, **FLOW))
    assert track.anomalous.sum() == 50


def test_an_object_stays_labelled_in_a_group_of_other_shapes(tracks_of):
    for shapes, lasts in (["torus"], True), (["cube", "torus"], False):
        changes = {"objects.upper.shapes": ["cube"], "objects.lower.shapes": shapes}
        tracks = tracks_of(load_scenario("lanes", changes), Clip("lane-change"))
        (track,) = [track for track in tracks if track.anomalous.any()]
        assert track.anomalous[present(track)][-1] == lasts


@pytest.mark.parametrize(
    ("keys", "rightward_share", "before", "after"),
    [
        ([{"t_s": 0.3, "turn": 180}], 0.5, False, False),
        ([{"t_s": 0.3, "turn": 180}], 1, False, True),
        ([{"t_s": 0.3, "turn": 90}], 0.5, False, True),
        ([{"t_s": 0, "turn": 180}, {"t_s": 0.3, "turn": 0}], 1, True, False),
        ([{"t_s": 0, "spine": 60}, {"t_s": 0.3}], 0.5, True, False),
        ([{"t_s": 0, "pace": 0, "cadence": 0}, {"t_s": 0.3}], 0.5, False, False),
    ],
)
def test_a_figure_is_labelled_while_it_is_unusual(track_of, keys, rightward_share, before, after):
    changes = {"actions": {"a": {"keys": keys}}, "anomalies": {"it": {"action": "a"}}}
    changes |= {"figures.people.rightward_share": rightward_share}
    track = track_of(load_scenario("plaza", changes))
    assert track.anomalous[present(track)][[0, -1]].tolist() == [before, after]


def test_missing_a_box_agrees_with_walking_along_the_line():
    rng, t_s = np.random.default_rng(0), np.linspace(-200, 200, 20_001)[:, None]
    found = []
    for _ in range(100):
        point, half_size = rng.uniform(-20, 20, 3), rng.uniform(0, 20, 3)
        velocity = rng.integers(-2, 3, 3).astype(float)
        inside = (np.abs(point + velocity * t_s) <= half_size + 0.5).all(axis=1).any()
        found.append(misses_box(point, velocity, half_size))
        assert found[-1] != inside
    assert 10 < sum(found) < 90

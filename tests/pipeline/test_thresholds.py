"""Thresholds on real normal data: in spells, with accidents, and from another site."""

import numpy as np
import pytest

import oddspike
from oddspike import pipeline
from oddspike.errors import OddspikeWarning

SIZE = 40, 32


@pytest.fixture
def write_scene(write_clip):
    """Writes ``write_clip``'s bars, in ``spells`` only, with any accidents and more noise."""

    def write(path, seed, duration_s, spells=None, dropout=None, flash_s=None, noise_hz=0, **more):
        rng = np.random.default_rng(seed)
        stored = np.load(write_clip(path, seed, duration_s, **more))
        table = np.stack([stored[name] for name in "txyp"])

        def during(start_s, end_s):
            return (table[0] >= start_s * 1e6) & (table[0] < end_s * 1e6)

        def noise(start_s, end_s, rate_hz):
            lowest, highest = [start_s * 1e6, 0, 0, 0], [end_s * 1e6, *SIZE, 2]
            return rng.integers(lowest, highest, (round(rate_hz * (end_s - start_s)), 4)).T

        if spells:
            table = table[:, np.any([during(*spell) for spell in spells], axis=0)]
        ends = np.array([[0, 0, 0, 0], [round(duration_s * 1e6) - 1, 0, 0, 0]]).T
        table = np.hstack([table, noise(0, duration_s, noise_hz), ends])
        if flash_s:
            table = np.hstack([table, noise(flash_s, flash_s + 0.1, 100_000)])
        if dropout:
            table = table[:, ~during(*dropout)]
        t, x, y, p = table[:, np.argsort(table[0], kind="stable")]
        np.savez(path, t=t, x=x, y=y, p=p, width=SIZE[0], height=SIZE[1])
        return path

    return write


def alarms(model, path):
    return oddspike.load(model).score(oddspike.read(path)).alarm


@pytest.mark.parametrize("noise_hz", [0, 400])
@pytest.mark.parametrize("starts_s", [(2, 40, 75), (110,), (0, 31, 58, 116)])
def test_spells_of_traffic_are_normal(tmp_path, write_scene, starts_s, noise_hz):
    spells = [(start_s, start_s + 4) for start_s in starts_s]
    write_scene(tmp_path / "d/train/a.npz", 0, 120, spells, noise_hz=noise_hz)
    pipeline.train(tmp_path / "d", tmp_path / "m", "event-rate")
    later = write_scene(tmp_path / "b.npz", 0, 20, [(2, 18)], noise_hz=noise_hz, odd_s=(14, 16))
    alarm = alarms(tmp_path / "m", later)
    assert alarm[:280].mean() < 0.05
    assert alarm[280:320].any()


@pytest.mark.parametrize("start_s", [0.5, 9, 20, 36.1])
def test_a_dropout_in_training_is_named_and_a_covered_camera_still_alarms(
    tmp_path, write_scene, start_s
):
    write_scene(tmp_path / "d/train/a.npz", 0, 40, dropout=(start_s, start_s + 0.6))
    with pytest.warns(OddspikeWarning, match=f"a dropout in a.npz from {start_s:g} to"):
        result = pipeline.train(tmp_path / "d", tmp_path / "m", "event-rate")
    assert result["accidents"] == [
        {"kind": "dropout", "file": "a.npz", "start_s": start_s, "end_s": round(start_s + 0.6, 2)}
    ]
    assert alarms(tmp_path / "m", write_scene(tmp_path / "b.npz", 0, 4, dropout=(2, 3)))[
        40:60
    ].any()
    covered = result["synthetic_anomalies"]["by_kind"]["covered"]
    assert covered["caught"] == covered["anomalies"] > 0


@pytest.mark.parametrize(
    ("kind", "accident"), [("flash", {"flash_s": 7}), ("dropout", {"dropout": (7, 7.6)})]
)
def test_an_accident_does_not_move_a_recalibration(
    tmp_path, write_scene, site_models, kind, accident
):
    model = site_models("event-rate")
    clean = pipeline.recalibrate(model, write_scene(tmp_path / "a.npz", 5, 20), tmp_path / "a")
    path = write_scene(tmp_path / "b.npz", 5, 20, **accident)
    with pytest.warns(OddspikeWarning, match=f"a {kind} in b.npz from 7 to"):
        marred = pipeline.recalibrate(model, path, tmp_path / "b")
    assert clean["accidents"] == []
    expected = clean["calibration"]["threshold"]
    assert marred["calibration"]["threshold"] == pytest.approx(expected, rel=0.1)


def test_a_recalibration_that_halves_the_catches_is_refused(
    tmp_path, write_scene, site_models, oddspike_command
):
    fitful = write_scene(tmp_path / "a.npz", 5, 12, [(s, s + 1) for s in range(0, 12, 2)])
    outcome = oddspike_command(
        "recalibrate", site_models("event-rate"), fitful, "--out", tmp_path / "m"
    )
    assert outcome.refused("synthetic anomalies", "Train again")
    assert list(tmp_path.iterdir()) == [fitful]


def test_train_and_recalibrate_print_what_is_caught(tmp_path, site, oddspike_command):
    trained = oddspike_command("train", site, "--out", tmp_path / "m", "--model", "event-rate")
    again = oddspike_command("recalibrate", tmp_path / "m", site, "--out", tmp_path / "n")
    assert "of 25 synthetic anomalies" in trained.out
    assert "covered 5 of 5. Before: " in again.out


def test_evaluate_prints_the_time_in_alarm(tmp_path, write_clip, site_models, oddspike_command):
    write_clip(tmp_path / "test/a.npz", duration_s=4, odd_s=(1, 3))
    (tmp_path / "labels.csv").write_text("file,start_s,end_s\na.npz,1,2\n")
    words = "evaluate", site_models("event-rate"), tmp_path
    share = oddspike_command(*words, "--json").json()["alarms"]["normal_time_in_alarm"]
    assert share > 0.1  # the alarm outlasts its label, so it is not a false alarm
    out = oddspike_command(*words).out
    assert "0 false alarm(s)" in out
    assert f"{share:.1%} is in alarm" in out

"""Damaged models, odd scenes and awkward data, as a user meets them."""

import json
import shutil

import numpy as np
import pytest

import oddspike
from oddspike import data, pipeline
from oddspike.recording import Recording, make_events

WIDTH, HEIGHT = 40, 32


def flashes(times_us):
    """Every pixel fires at each of these times, brighter and darker in turn."""
    y, x = np.divmod(np.arange(WIDTH * HEIGHT), WIDTH)
    return [make_events(x, y, np.full(len(x), t_us), i % 2) for i, t_us in enumerate(times_us)]


SCENES = {
    "silence": lambda calm: [calm[:0]],
    "one event": lambda calm: [calm[:1]],
    "a blackout": lambda calm: [calm[calm["t"] < 500_000]],
    "a flash": lambda calm: [calm, *flashes(range(1_000_000, 1_000_020))],
    "a flickering light": lambda calm: [calm, *flashes(range(0, 2_000_000, 5_000))],
    "a stuck pixel": lambda calm: [calm, make_events(3, 3, np.arange(0, 2_000_000, 10), 1)],
}


@pytest.mark.parametrize("name", ["snn", "event-rate", "hats", "evan"])
@pytest.mark.parametrize("scene", SCENES)
def test_any_scene_gets_a_finite_score_for_every_window(tmp_path, site, site_models, name, scene):
    events = np.concatenate(SCENES[scene](oddspike.read(site / "test/calm0.npz").events))
    events = events[np.argsort(events["t"], kind="stable")]
    data.write(tmp_path / "a.npz", Recording(events, (WIDTH, HEIGHT, 2), 0, 2_000_000))
    pipeline.detect(site_models(name), tmp_path / "a.npz", tmp_path / "s.csv")
    table = np.loadtxt(tmp_path / "s.csv", delimiter=",", skiprows=1)
    assert table.shape == (40, 4)
    assert np.isfinite(table).all()


@pytest.mark.parametrize("scene", ["a flash", "a flickering light", "a blackout"])
def test_such_a_scene_can_also_be_trained_on(tmp_path, site, oddspike_command, scene):
    for i, file in enumerate(sorted((site / "train").iterdir())):
        events = np.concatenate(SCENES[scene](oddspike.read(file).events))
        events = events[np.argsort(events["t"], kind="stable")]
        data.write(
            tmp_path / f"d/train/{i}.npz", Recording(events, (WIDTH, HEIGHT, 2), 0, 3 * 10**6)
        )
    trained = pipeline.train(tmp_path / "d", tmp_path / "m", effort=0.02)
    assert np.isfinite(trained["calibration"]["threshold"])
    assert oddspike_command("evaluate", tmp_path / "m", site, "--json").json()["auroc"] >= 0


def test_silence_cannot_be_trained_on(tmp_path, oddspike_command):
    silence = Recording(make_events([], [], [], []), (WIDTH, HEIGHT, 2), 0, 10**7)
    data.write(tmp_path / "d/train/a.npz", silence)
    assert oddspike_command("train", tmp_path / "d", "--out", tmp_path / "m").refused("no events")


def edit_header(folder, **changes):
    header = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(header | changes))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "flipped bit": (lambda m: flip_a_bit(m / "arrays.safetensors"), "damaged"),
    "empty arrays": (lambda m: (m / "arrays.safetensors").write_bytes(b""), "damaged"),
    "no arrays": (lambda m: (m / "arrays.safetensors").unlink(), "damaged"),
    "cut header": (lambda m: (m / "model.json").write_text('{"kind": "mo'), "damaged"),
    "no header": (lambda m: (m / "model.json").unlink(), "not an oddspike model"),
    "no threshold": (lambda m: edit_header(m, calibration={}), "damaged"),
    "newer format": (lambda m: edit_header(m, format_version=99), "Upgrade"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_newer_model_is_refused(tmp_path, site, site_models, oddspike_command, damage):
    harm, message = DAMAGE[damage]
    model = shutil.copytree(site_models("event-rate"), tmp_path / "m")
    harm(model)
    assert oddspike_command("detect", model, site / "test/odd0.npz").refused(model, message)


@pytest.mark.parametrize("verb", ["detect", "evaluate", "deploy", "view", "recalibrate"])
def test_the_wrong_sensor_is_refused(tmp_path, write_site, site_models, oddspike_command, verb):
    turned, model = write_site(tmp_path / "d", size=(HEIGHT, WIDTH)), site_models("snn")
    file = turned / "test/odd0.npz"
    words = {
        "detect": [model, file],
        "view": [file, "--model", model, "--out", tmp_path / "a.gif"],
        "recalibrate": [model, file, "--out", tmp_path / "m"],
    }.get(verb, [model, turned])
    assert oddspike_command(verb, *words).refused("32×40", "40×32")


@pytest.mark.parametrize(
    "rows", ["", "calm0.npz,0,9,a\ncalm1.npz,0,9,a\nodd0.npz,0,9,a\nodd1.npz,0,9,a"]
)
def test_one_class_gives_no_auroc_and_says_why(
    tmp_path, write_site, site_models, oddspike_command, rows
):
    folder = write_site(tmp_path / "d")
    (folder / "labels.csv").write_text(f"file,start_s,end_s,kind\n{rows}")
    words = ["evaluate", site_models("event-rate"), folder]
    result = oddspike_command(*words, "--json").json()
    assert result["auroc"] is None
    assert result["ops_per_50ms"] > 0
    assert result["undefined"]["auroc"] in oddspike_command(*words).out


def test_paths_with_spaces_and_accents(tmp_path, write_site, oddspike_command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = write_site(tmp_path / "données [été] 1")
    clip = (folder / "train/normal0.npz").rename(folder / "train/première prise 日本.npz")
    for words in (
        ["train", folder.name, "--out", "mes modèles/n° 1", "--model", "event-rate"],
        ["recalibrate", "mes modèles/n° 1", clip, "--out", "mes modèles/n° 2"],
        ["detect", "mes modèles/n° 2", clip, "--scores", "résultats/a b.csv"],
        ["evaluate", "mes modèles/n° 2/", folder.name],
    ):
        assert oddspike_command(*words).status == 0
    assert len((tmp_path / "résultats/a b.csv").read_text().splitlines()) == 61

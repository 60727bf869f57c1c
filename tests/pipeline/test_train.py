import json
import shutil
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import save_file

import oddspike
from oddspike import OddspikeError, pipeline
from oddspike.data.streaming import splitting as pieces
from oddspike.detector import Detector
from oddspike.errors import OddspikeWarning
from oddspike.models.controls.event_rate import EventRate


def train(data, out, **options):
    return pipeline.train(data, out, "event-rate", **options)


@pytest.fixture
def handed(monkeypatch):
    """What training and calibration are given."""
    seen = {}
    fit, calibrated = Detector.fit, Detector.calibrated

    def spy_fit(name, model_type, data, hot_pixels, options, backend):
        seen.update(normal=list(data.normal), labelled=list(data.labelled), options=options)
        return fit(name, model_type, data, hot_pixels, options, backend)

    def spy_calibrated(self, normal, *more):
        seen["held_out"] = list(normal)
        return calibrated(self, normal, *more)

    monkeypatch.setattr(Detector, "fit", spy_fit)
    monkeypatch.setattr(Detector, "calibrated", spy_calibrated)
    return seen


@pytest.mark.parametrize("durations_s", [[60], [5, 5], [0.3] * 120])
def test_each_event_goes_to_training_or_to_the_threshold(tmp_path, write_clip, handed, durations_s):
    files = [
        write_clip(tmp_path / "d/train" / f"{i:03}.npz", i, duration_s, clock_us=10**15 + 7)
        for i, duration_s in enumerate(durations_s)
    ]
    result = train(tmp_path / "d", tmp_path / "m")
    given = sorted(handed["normal"] + handed["held_out"], key=lambda r: (r.name, r.start_us))
    stored = [np.load(file) for file in files]
    for name in "xytp":
        expected = np.concatenate([f[name] - (10**15 + 7) * (name == "t") for f in stored])
        assert np.array_equal(np.concatenate([r.events[name] for r in given]), expected)
    assert result["calibration"]["normal_s"] == pytest.approx(sum(durations_s) / 5)
    assert max(recording.duration_us for recording in given) <= 12_000_000


def test_val_comes_only_as_labelled_and_test_is_not_read(tmp_path, write_site, write_clip, handed):
    data = write_site(tmp_path / "d")
    write_clip(data / "val/v.npz", 5, odd_s=(1, 2))
    (data / "labels.csv").write_text("file,start_s,end_s,kind\nv.npz,1,1.5,cross\n")
    (data / "test/odd0.npz").write_bytes(b"not a recording")
    train(data, tmp_path / "m", seed=7, effort=0.5)
    assert [(r.name, len(r.truth.intervals)) for r in handed["labelled"]] == [("v.npz", 1)]
    assert all(r.name.startswith("normal") for r in handed["normal"] + handed["held_out"])
    assert (handed["options"].seed, handed["options"].effort) == (7, 0.5)


def test_a_last_window_that_is_only_begun_is_left_out(tmp_path, write_clip, handed):
    write_clip(tmp_path / "d/train/a.npz", duration_s=2.02)
    train(tmp_path / "d", tmp_path / "m")
    assert sum(r.duration_us for r in handed["normal"] + handed["held_out"]) == 2_000_000


def test_data_larger_than_memory_streams_from_disk(tmp_path, monkeypatch, write_clip, site_models):
    site_models("event-rate")  # loads the kernels, which is not the memory in question
    monkeypatch.setattr(pieces, "MAX_PIECE_EVENTS", 20_000)
    first = write_clip(tmp_path / "d/train/0.npz", duration_s=10)
    for i in range(1, 100):
        shutil.copy(first, first.with_name(f"{i}.npz"))
    tracemalloc.start()
    train(tmp_path / "d", tmp_path / "m")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100 * oddspike.read(first).events.nbytes / 5


def test_the_same_data_give_the_same_bytes_and_no_path(tmp_path, site):
    shutil.copytree(site, tmp_path / "elsewhere" / site.name)
    train(site, tmp_path / "a")
    train(tmp_path / "elsewhere" / site.name, tmp_path / "b")
    header = (tmp_path / "a/model.json").read_text()
    assert header == (tmp_path / "b/model.json").read_text()
    assert str(site.parent) not in header
    assert json.loads(header)["provenance"]["data"]["files"] == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "elsewhere"]


def test_a_higher_rate_of_false_alarms_lowers_the_threshold(tmp_path, site):
    low, high = (train(site, tmp_path / str(n), false_alarms_per_min=n) for n in (0.1, 10))
    assert low["calibration"]["threshold"] > high["calibration"]["threshold"]


def test_an_unstated_size_is_given_or_else_inferred(tmp_path, write_site):
    data = write_site(tmp_path / "d", sized=False)
    assert train(data, tmp_path / "a", sensor_size=(64, 48))["sensor_size"] == [64, 48, 2]
    assert pipeline.evaluate(tmp_path / "a", data, sensor_size=(64, 48))["auroc"] > 0.9
    with pytest.raises(OddspikeError, match="is 40×32, but the model's sensor is 64×48"):
        pipeline.evaluate(tmp_path / "a", data)
    with pytest.warns(OddspikeWarning, match="40×32 was inferred"):
        assert train(data, tmp_path / "b")["sensor_size"] == [40, 32, 2]


def test_two_sensors_need_resize(tmp_path, write_clip):
    write_clip(tmp_path / "d/train/a.npz")
    write_clip(tmp_path / "d/train/b.npz", size=(80, 64))
    with pytest.raises(OddspikeError, match=r"b\.npz is 80×64.*--resize"):
        train(tmp_path / "d", tmp_path / "m")
    assert train(tmp_path / "d", tmp_path / "m", resize=True)["sensor_size"] == [40, 32, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": 0}, "--effort"),
        ({"effort": float("nan")}, "--effort"),
        ({"false_alarms_per_min": 0}, "--false-alarms-per-min"),
        ({"seed": -1}, "--seed"),
        ({"settings": {"depth": 3}}, "depth"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(tmp_path, site, options, message):
    with pytest.raises(OddspikeError, match=message):
        train(site, tmp_path / "m", **options)
    assert not list(tmp_path.iterdir())


def test_too_little_data_is_refused(tmp_path, write_clip):
    write_clip(tmp_path / "d/train/a.npz", duration_s=0.1)
    with pytest.raises(OddspikeError, match=r"only 0\.1 s"):
        train(tmp_path / "d", tmp_path / "m")


def test_force_replaces_a_model_and_nothing_else(tmp_path, write_site):
    data = write_site(tmp_path / "d")
    train(data, tmp_path / "m")
    with pytest.raises(OddspikeError, match="--force"):
        train(data, tmp_path / "m", seed=1)
    train(data, tmp_path / "m", seed=1, force=True)
    assert pipeline.load(tmp_path / "m").provenance["seed"] == 1
    for precious in (data, data / "labels.csv"):
        with pytest.raises(OddspikeError, match="Choose another"):
            train(data, precious, force=True)
    assert len(list(data.rglob("*.*"))) == 9


def test_a_resumed_training_counts_the_time_before_its_checkpoint(tmp_path, site, monkeypatch):
    fit = EventRate.fit

    def interrupted(data, options, backend):
        save_file({}, options.checkpoints / "stage.safetensors", {"cpu_s": "1000"})
        raise KeyboardInterrupt

    monkeypatch.setattr(EventRate, "fit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(site, tmp_path / "m")
    monkeypatch.setattr(EventRate, "fit", fit)
    assert train(site, tmp_path / "m")["training"]["cpu_s"] > 1000


def test_checkpoints_outlast_an_interruption_and_serve_only_the_same_inputs(
    tmp_path, site, monkeypatch
):
    fit, found = EventRate.fit, []

    def interrupted_twice(data, options, backend):
        found.append((options.checkpoints / "step").exists())
        (options.checkpoints / "step").touch()
        if len(found) < 3:
            raise KeyboardInterrupt
        return fit(data, options, backend)

    monkeypatch.setattr(EventRate, "fit", interrupted_twice)
    for seed in (0, 1):
        with pytest.raises(KeyboardInterrupt):
            train(site, tmp_path / "m", seed=seed)
    train(site, tmp_path / "m", seed=0)
    assert found == [False, False, True]
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_detector_for_loihi1_fits_it_and_exports_as_nir(site, tmp_path, oddspike_command):
    model = tmp_path / "model"
    words = "--target", "loihi1", "--cores", 12, "--effort", 0.02, "--json"
    trained = oddspike_command("train", site, "--out", model, *words).json()
    assert (trained["training"]["target"], trained["training"]["cores"]) == ("loihi1", 12)
    words = "--target", "loihi1", "--steps", 24, "--json"
    deployed = oddspike_command("deploy", model, site, *words).json()
    assert deployed["fits"] and deployed["cores"] <= 12 and not deployed["spike_mismatches"]
    assert oddspike_command("export", model, "--out", tmp_path / "network.nir").status == 0


def test_graded_spikes_name_the_remedy_for_loihi1_and_for_nir(
    site, site_models, tmp_path, oddspike_command
):
    model, words = site_models("snn"), ("--target", "loihi1", "--steps", 24, "--json")
    deployed = oddspike_command("deploy", model, site, *words).json()
    assert not deployed["fits"] and "train --target loihi1" in deployed["fit"]["advice"][0]
    exported = oddspike_command("export", model, "--out", tmp_path / "network.nir")
    assert exported.refused("--target loihi1")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--cores", 0], "from 1 to"),
        (["--cores", 121], "120"),
        (["--cores", 8, "--model", "hats"], "Drop --cores"),
        (["--cores", 2, "--model", "snn-hybrid", "--effort", 0.01], "does not fit 2 cores"),
        (["--target", "loihi3"], "loihi2"),
    ],
)
def test_a_chip_that_cannot_be_met_is_refused(site, tmp_path, oddspike_command, words, said):
    assert oddspike_command("train", site, "--out", tmp_path / "model", *words).refused(said)
    assert not (tmp_path / "model").exists()

import csv
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import oddspike
from oddspike import OddspikeError, data, pipeline
from oddspike.recording import Recording, make_events


def rows_of(path):
    with path.open() as table:
        return list(csv.DictReader(table))


@pytest.mark.parametrize("name", ["event-rate", "snn"])
def test_the_table_holds_the_detectors_scores_on_the_files_clock(
    tmp_path, site_models, write_clip, name
):
    clock_us = 1_700_000_000_012_345
    file = write_clip(tmp_path / "a.npz", 3, 4.02, odd_s=(1, 2), clock_us=clock_us)
    told = []
    result = pipeline.detect(site_models(name), file, tmp_path / "s.csv", on_alarm=told.append)
    rows = rows_of(tmp_path / "s.csv")
    assert list(rows[0]) == ["t_start_us", "t_end_us", "score", "alarm"]
    assert [int(row["t_start_us"]) - clock_us for row in rows] == list(range(0, 4_020_000, 50_000))
    unshifted = oddspike.read(write_clip(tmp_path / "b.npz", 3, 4.02, odd_s=(1, 2)))
    expected = oddspike.load(site_models(name)).score(unshifted)
    assert [float(row["score"]) for row in rows] == expected.score.tolist()
    assert [row["alarm"] == "1" for row in rows] == expected.alarm.tolist()
    assert told == result["alarms"]
    assert any(1 <= alarm["start_s"] <= 1.5 < alarm["end_s"] for alarm in told)


def test_an_alarm_is_told_before_the_rest_of_the_file_is_read(tmp_path, site_models, write_clip):
    stored = dict(np.load(write_clip(tmp_path / "a.npz", 3, 4, odd_s=(1, 2))))
    repeats = {key: np.tile(stored[key], 200) for key in "txyp"}
    repeats["t"] += np.arange(200).repeat(len(stored["t"])) * 4_000_000
    repeats["t"][-5000:] += 7200 * 10**6
    np.savez(tmp_path / "a.npz", **repeats)
    told = []
    with pytest.raises(OddspikeError, match=r"a\.npz.*hour"):
        pipeline.detect(
            site_models("event-rate"), tmp_path / "a.npz", tmp_path / "s.csv", on_alarm=told.append
        )
    assert len(told) > 10
    assert not (tmp_path / "s.csv").exists()


def test_a_long_silence_takes_no_more_memory_than_a_short_one(tmp_path, write_clip):
    write_clip(tmp_path / "d/train/a.npz", size=(640, 480))
    pipeline.train(tmp_path / "d", tmp_path / "m", "event-rate")
    events = make_events([0], [0], [0], [1])
    data.write(tmp_path / "a.npz", Recording(events, (640, 480, 2), 0, 600_000_000))
    tracemalloc.start()
    assert pipeline.detect(tmp_path / "m", tmp_path / "a.npz")["windows"] == 12_000
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 12_000 * 80 * 60 * 4 / 10  # a tenth of all the maps


def test_another_sensor_is_refused_or_resized(tmp_path, site, site_models):
    model, small = site_models("event-rate"), site / "test/odd0.npz"
    stored = dict(np.load(small))
    doubled = {"x": 2 * stored["x"] + 1, "y": 2 * stored["y"] + 1, "width": 80, "height": 64}
    np.savez(tmp_path / "big.npz", **stored | doubled)
    with pytest.raises(OddspikeError, match=r"big\.npz is 80×64.*40×32.*--resize"):
        pipeline.detect(model, tmp_path / "big.npz")
    expected = pipeline.detect(model, small)["alarms"]
    assert expected
    assert pipeline.detect(model, tmp_path / "big.npz", resize=True)["alarms"] == [
        alarm | {"x_px": 2 * alarm["x_px"] + 1, "y_px": 2 * alarm["y_px"] + 1} for alarm in expected
    ]


def test_force_replaces_scores_and_nothing_else(tmp_path, site, site_models):
    model, file = site_models("event-rate"), site / "test/odd0.npz"
    pipeline.detect(model, file, tmp_path / "s.csv")
    with pytest.raises(OddspikeError, match="--force"):
        pipeline.detect(model, file, tmp_path / "s.csv")
    pipeline.detect(model, file, tmp_path / "s.csv", force=True)
    (tmp_path / "events.csv").write_text("t,x,y,p\n0,1,1,1\n")
    with pytest.raises(OddspikeError, match="not a table of scores"):
        pipeline.detect(model, tmp_path / "events.csv", tmp_path / "events.csv", force=True)


def test_the_fast_engine_loads_no_heavy_library(site, site_models):
    pipeline.detect(site_models("snn"), site / "test/odd0.npz")
    heavy = {"torch", "lava", "tonic", "dask", "matplotlib"}
    script = (
        "import sys; from oddspike.cli import main; assert main(sys.argv[1:]) == 0;"
        f"print(sorted({heavy} & set(sys.modules)))"
    )
    words = [sys.executable, "-c", script, "detect", site_models("snn"), site / "test/odd0.npz"]
    assert subprocess.check_output(words, text=True).splitlines()[-1] == "[]"


def test_lava_is_refused_for_a_model_without_spikes(site, site_models):
    with pytest.raises(OddspikeError, match="no spiking network"):
        pipeline.evaluate(site_models("event-rate"), site, "lava")


def test_evaluate_agrees_with_scikit_learn_on_detects_scores(tmp_path, site, site_models):
    model, scores, labels = site_models("snn"), [], []
    for file in sorted((site / "test").iterdir()):
        pipeline.detect(model, file, tmp_path / "s.csv", force=True)
        rows = rows_of(tmp_path / "s.csv")
        scores += [float(row["score"]) for row in rows]
        labels += ["odd" in file.name and int(row["t_start_us"]) >= 10**6 for row in rows]
    result = pipeline.evaluate(model, site)
    assert result["auroc"] == pytest.approx(roc_auc_score(labels, scores))
    assert result["by_kind"]["cross"]["auroc"] == result["auroc"] > 0.9
    assert result["ops_per_50ms"] > result["host_ops_per_50ms"] > 0


def test_recalibration_quietens_a_busier_site_without_training(tmp_path, site_models, write_clip):
    old = site_models("event-rate")
    for i in range(3):
        write_clip(tmp_path / f"site/{i}.npz", i, 4, odd_s=(0, 4))
    fresh = write_clip(tmp_path / "fresh.npz", 9, 4, odd_s=(0, 4))
    result = pipeline.recalibrate(old, tmp_path / "site", tmp_path / "new")
    assert result["calibration"]["normal_s"] == 12
    before, after = (pipeline.detect(model, fresh) for model in (old, tmp_path / "new"))
    assert before["peak_score"] == after["peak_score"]
    assert after["time_in_alarm"] < 0.1 < 0.9 < before["time_in_alarm"]


def test_recalibration_masks_the_new_cameras_hot_pixels(tmp_path, site_models, write_clip):
    stored = dict(np.load(write_clip(tmp_path / "a.npz", duration_s=4)))
    stored["x"][::10], stored["y"][::10] = 7, 30
    np.savez(tmp_path / "a.npz", **stored)
    pipeline.recalibrate(site_models("event-rate"), [tmp_path / "a.npz"], tmp_path / "new")
    assert np.argwhere(pipeline.load(tmp_path / "new").hot_pixels).tolist() == [[30, 7]]


def test_recalibration_takes_only_train_of_a_dataset(tmp_path, site, site_models):
    result = pipeline.recalibrate(site_models("event-rate"), site, tmp_path / "new")
    assert result["calibration"]["normal_s"] == 12


def test_real_waving_is_scored_alike_by_lava(tmp_path, real_recordings):
    pytest.importorskip("lava")
    (tmp_path / "d/train").mkdir(parents=True)
    for file in real_recordings.glob("waving/wave_a*"):
        (tmp_path / "d/train" / file.name).symlink_to(file)
    pipeline.train(tmp_path / "d", tmp_path / "m", effort=0.02)
    whole = oddspike.read(real_recordings / "waving/wave_b1.aedat4")
    events = whole.events[whole.events["t"] < whole.start_us + 400_000]
    data.write(tmp_path / "b.npz", Recording(events, whole.sensor_size))
    for engine in ("fast", "lava"):
        pipeline.detect(tmp_path / "m", tmp_path / "b.npz", tmp_path / f"{engine}.csv", engine)
    assert rows_of(tmp_path / "fast.csv") == rows_of(tmp_path / "lava.csv")
    assert len({row["score"] for row in rows_of(tmp_path / "fast.csv")}) > 4

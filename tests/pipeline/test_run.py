import json
import shlex
import shutil

import numpy as np
import pytest

from oddspike import OddspikeError, pipeline
from oddspike.errors import OddspikeWarning
from oddspike.evaluation import ScoredClip
from oddspike.models.controls.event_rate import EventRate
from oddspike.pipeline.runs import samples as evidence
from oddspike.pipeline.runs.plan import BASELINES, RunPlan
from oddspike.recording import Interval


def quick(source, out, **options):
    return pipeline.run(source, out, **{"model": "event-rate", "baselines": []} | options)


def test_a_scenario_goes_all_the_way_to_lava_and_a_report(tmp_path, tiny_scene, oddspike_command):
    pytest.importorskip("lava")
    out = tmp_path / "mon essai é"
    words = ["run", tiny_scene, "--out", out, "--effort", "0.01", "--workers", "1", "--json"]
    results = oddspike_command(*words).json()
    assert results == json.loads((out / "results.json").read_text())
    assert list(results["models"]) == ["snn", *BASELINES]
    assert results["failed"] == {}
    assert results["deploy"]["spikes_compared"] > 0 == results["deploy"]["spike_mismatches"]
    again = pipeline.evaluate(out, out / "data")
    assert again["auroc"] == results["models"]["snn"]["metrics"]["auroc"]
    with np.load(out / "spikes.npz") as spikes:
        assert all(len(spikes[f"index_{layer}"]) for layer in spikes["layers"][:2])
    page = (out / "report.html").read_text()
    assert "shortened" in page
    assert str(tmp_path) not in page + (out / "results.json").read_text()
    assert {path.name for path in out.rglob(".*")} == {".lock"}


def test_the_report_needs_neither_the_data_nor_the_models(tmp_path, write_site):
    data = write_site(tmp_path / "d")
    quick(data, tmp_path / "r")
    page = (tmp_path / "r/report.html").read_bytes()
    for folder in (data, tmp_path / "r/model"):
        shutil.rmtree(folder)
    pipeline.report(tmp_path / "r")
    assert (tmp_path / "r/report.html").read_bytes() == page


@pytest.mark.parametrize("missing", [["labels.csv"], ["labels.csv", "test"]])
def test_data_without_labels_still_gets_a_model_and_its_cost(tmp_path, write_site, missing):
    data = write_site(tmp_path / "d")
    for name in missing:
        (data / name).rename(tmp_path / name)
    results = quick(data, tmp_path / "r")
    entry = results["models"]["event-rate"]
    assert entry["metrics"] is None
    assert entry["ops"]["ops_per_50ms"] > 0
    assert results["notes"][0] in (tmp_path / "r/report.html").read_text()


@pytest.mark.usefixtures("no_report")
class TestFolder:
    def test_the_stated_command_repeats_the_run(
        self, tmp_path, site, figures, oddspike_command, monkeypatch
    ):
        first = quick(site, tmp_path / "a", false_alarms_per_min=3, seed=2)
        _, *words = shlex.split(first["repeat"]["command"])
        monkeypatch.chdir(site.parent)
        words[words.index("DIR")] = tmp_path / "b"
        assert figures(oddspike_command(*words, "--json").json()) == figures(first)

    def test_a_finished_run_is_replaced_only_by_force(self, tmp_path, site):
        first = quick(site, tmp_path)
        (tmp_path / "my notes.txt").write_text("mine")
        with pytest.warns(OddspikeWarning, match="nothing was redone"):
            assert quick(site, tmp_path) == first
        with pytest.raises(OddspikeError, match="--force"):
            quick(site, tmp_path, seed=1)
        assert quick(site, tmp_path, seed=1, force=True)["repeat"]["seed"] == 1
        assert (tmp_path / "my notes.txt").read_text() == "mine"

    def test_changed_data_is_not_taken_for_the_old(self, tmp_path, write_site, write_clip):
        data = write_site(tmp_path / "d")
        quick(data, tmp_path / "r")
        write_clip(data / "train/normal0.npz", 99, 3.0)
        with pytest.raises(OddspikeError, match="other data"):
            quick(data, tmp_path / "r")

    @pytest.mark.parametrize("name", ["model", "data", "report"])
    def test_force_spares_what_no_run_made(self, tmp_path, tiny_scene, name):
        (tmp_path / name).mkdir()
        (tmp_path / name / "thesis.tex").touch()
        with pytest.raises(OddspikeError, match="not made by a run"):
            quick(tiny_scene, tmp_path, force=True)
        assert (tmp_path / name / "thesis.tex").exists()

    def test_force_spares_the_data_that_it_is_to_run_on(self, tmp_path, tiny_scene):
        quick(tiny_scene, tmp_path, workers=1)
        with pytest.raises(OddspikeError, match="part of the run"):
            quick(tmp_path / "data", tmp_path, force=True)
        assert (tmp_path / "data/labels.csv").exists()

    def test_a_mistake_in_the_labels_is_found_first_and_can_be_mended(self, tmp_path, write_site):
        data = write_site(tmp_path / "d")
        (data / "labels.csv").write_text("file,start_s,end_s,kind\nodd1.npz,60,70,cross\n")
        with pytest.raises(OddspikeError, match="outside"):
            quick(data, tmp_path / "r")
        assert not (tmp_path / "r/model").exists()
        (data / "labels.csv").write_text("file,start_s,end_s,kind\nodd1.npz,1,2,cross\n")
        assert quick(data, tmp_path / "r")["models"]["event-rate"]["metrics"]["auroc"] > 0.5

    def test_a_failed_baseline_is_reported_and_tried_again(self, tmp_path, site, monkeypatch):
        def diverge(*_):
            raise OddspikeError("it diverged.")

        options = {"model": "hats", "baselines": ["event-rate"]}
        with monkeypatch.context() as patch:
            patch.setattr(EventRate, "fit", diverge)
            first = quick(site, tmp_path, **options)
        assert first["failed"] == {"event-rate": "it diverged."}
        second = quick(site, tmp_path, **options)
        assert (second["failed"], list(second["models"])) == ({}, ["hats", "event-rate"])
        assert second["models"]["hats"] == first["models"]["hats"]


def plan(source, full=False, overrides=()):
    models = ("snn", "evan")
    return RunPlan(source, models, full, None, None, 1.0, overrides, "loihi2", None, None, False)


def test_only_full_gives_the_benchmarks_amounts():
    short, full = plan("conveyor"), plan("conveyor", full=True)
    assert short.scenario.dataset.clips_per_kind < full.scenario.dataset.clips_per_kind == 12
    assert short.effort_of("evan") < short.effort_of("snn") < 1
    assert full.effort_of("evan") == full.effort_of("snn") == 1
    assert all(words in short.shortening() for words in ("--full", "for snn", "for the baselines"))
    assert full.shortening() is None


def test_the_users_own_amounts_are_kept(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "conveyor"\ndataset.normal_clips = 500')
    assert plan(tmp_path / "mine.toml").scenario.dataset.normal_clips == 500
    assert (
        plan("conveyor", overrides=("dataset.normal_clips=500",)).scenario.dataset.normal_clips
        == 500
    )


def test_samples_are_the_clearest_catch_and_the_worst_mistakes():
    def clip(peak, kind=None, at=150):
        score = np.zeros(200)
        score[at] = peak
        return ScoredClip(score, score > 1, (Interval(7_000_000, 8_000_000, kind),) if kind else ())

    clips = [clip(2, "a"), clip(9, "a"), clip(0.5, "b"), clip(0.1, "b"), clip(0), clip(3, at=5)]
    found = evidence.choose_samples(clips, labelled=True)
    assert [(s["clip"], s["why"], s["first_window"]) for s in found] == [
        (1, "caught", 110),
        (3, "missed", 110),
        (5, "false alarm", 0),
    ]

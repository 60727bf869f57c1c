"""What any earlier release wrote must still open, and mean the same. See make.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import oddspike
from oddspike import pipeline
from oddspike.files import FORMAT_VERSIONS

STORED = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
each_release = pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def test_every_version_of_every_format_is_kept():
    stamps = [read_json(path) for folder in STORED for path in folder.rglob("*.json")]
    kept = {(stamp["kind"], stamp["format_version"]) for stamp in stamps if "kind" in stamp}
    assert kept == {(kind, n + 1) for kind, last in FORMAT_VERSIONS.items() for n in range(last)}


@each_release
def test_models_give_the_scores_that_they_gave(stored):
    expected = read_json(stored / "expected.json")
    recording = oddspike.read(stored / expected["clip"])
    assert len(recording.events) == expected["events"]
    for folder, scores in expected["scores"].items():
        assert np.ptp(scores) > 0
        found = oddspike.load(stored / folder).score(recording).score
        np.testing.assert_allclose(found, scores, rtol=1e-3, atol=1e-3)


@each_release
def test_the_dataset_gives_the_figures_of_the_run(stored):
    metrics = read_json(stored / "run/results.json")["models"]["event-rate"]["metrics"]
    found = pipeline.evaluate(stored / "run/models/event-rate", stored / "run/data")
    assert found["auroc"] == pytest.approx(metrics["auroc"])
    assert list(found["by_kind"]) == list(metrics["by_kind"])


@each_release
@pytest.mark.parametrize("kind", ["run", "sweep"])
def test_reports_are_rebuilt(tmp_path, stored, kind):
    folder = shutil.copytree(stored / kind, tmp_path / kind)
    pipeline.report(folder)
    assert "event-rate" in (folder / "report.html").read_text("utf-8")

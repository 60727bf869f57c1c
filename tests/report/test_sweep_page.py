import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from oddspike.report import read_page
from oddspike.report.pages.sweep_page import sweep_page
from oddspike.sweep_summary import SweepSummary


@pytest.fixture
def results(sweep_folder):
    return json.loads((sweep_folder / "results.json").read_bytes())


def test_scenarios_weigh_alike_whatever_their_seeds(results):
    results["cells"][0]["status"] = "pending"
    auroc = [trial["metrics"]["auroc"] for trial in results["cells"][1:4]]
    expected = (auroc[0] + (auroc[1] + auroc[2]) / 2) / 2
    assert SweepSummary(results["cells"]).mean("snn", "metrics", "auroc") == pytest.approx(expected)


def test_margins_shrink_with_scenarios_but_not_with_seeds(results):
    for trial in results["cells"][:4]:
        trial["metrics"] |= {"auroc": 0.8, "ci95": {"auroc": [0.7, 0.85]}}
    sweep = SweepSummary(results["cells"])
    assert sweep.interval("snn", "auroc", sweep.scenarios[0]) == pytest.approx([0.7, 0.85])
    expected = 0.8 + np.array([-0.1, 0.05]) / np.sqrt(2)
    np.testing.assert_allclose(sweep.interval("snn", "auroc"), expected)


def test_a_model_that_lacks_a_scenario_has_no_mean(sweep_folder):
    page = read_page(sweep_folder)
    name, first, second, mean, *_ = page.table("auroc").rows[-1]
    assert (name, second, mean) == ("evan", None, None)
    assert first > 0.5
    assert len(page.table("unfinished").rows) == 2


@pytest.mark.parametrize("mark", [{"supervised": True}, {"model": "snn-supervised"}])
def test_a_supervised_control_does_not_win(results, mark):
    assert sweep_page(results).answer[0].startswith("snn detects best,")
    for trial in results["cells"][:4]:
        trial |= mark
    assert (
        sweep_page(results).answer[0].startswith("<script>alert(1)</script> detects best without")
    )


@pytest.mark.parametrize(("margin", "said"), [(0.5, True), (0.0001, False)])
def test_a_close_lead_is_called_close(results, margin, said):
    for metrics in (trial["metrics"] for trial in results["cells"][:8]):
        metrics["ci95"]["auroc"] = [metrics["auroc"] - margin, metrics["auroc"] + margin]
    assert sweep_page(results).answer[-1].endswith("overlap.") == said


def test_a_sweep_in_which_all_failed_still_has_a_page(results, tmp_path):
    for trial in results["cells"]:
        trial["status"] = "failed"
    html = sweep_page(results).write(tmp_path).read_text("utf-8")
    assert "12 of 12 trials did not finish" in html


def test_one_command_refills_the_results_page(sweep_folder, results, tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    page = Path(shutil.copy(root / "docs/results.md", tmp_path))
    arguments = [sweep_folder, page, "--images", tmp_path / "images"]
    monkeypatch.setattr("sys.argv", ["results_page.py", *map(str, arguments)])
    runpy.run_path(str(root / "benchmarks/results_page.py"), run_name="__main__")
    text = page.read_text("utf-8")
    auroc = np.mean([trial["metrics"]["auroc"] for trial in results["cells"][:4]])
    assert f"| snn | {auroc:.3f} (" in text
    assert "| event-rate |" not in text
    assert "## Method" in text
    assert "(images/accuracy-against-cost.svg)" in text
    assert (tmp_path / "images/accuracy-against-cost.svg").exists()

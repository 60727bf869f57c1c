import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from oddspike.report import read_page
from oddspike.report.pages.sweep_page import sweep_page
from oddspike.report.sweep_results import Sweep


@pytest.fixture
def results(sweep_folder):
    return json.loads((sweep_folder / "results.json").read_bytes())


def test_scenarios_weigh_alike_whatever_their_seeds(results):
    results["cells"][0]["status"] = "pending"
    auroc = [cell["metrics"]["auroc"] for cell in results["cells"][1:4]]
    expected = (auroc[0] + (auroc[1] + auroc[2]) / 2) / 2
    assert Sweep(results).mean("snn", "metrics", "auroc") == pytest.approx(expected)


def test_margins_shrink_with_scenarios_but_not_with_seeds(results):
    for cell in results["cells"][:4]:
        cell["metrics"] |= {"auroc": 0.8, "ci95": {"auroc": [0.7, 0.85]}}
    sweep = Sweep(results)
    assert sweep.ranking("snn", "auroc", sweep.scenarios[0]) == pytest.approx((0.8, 0.7, 0.85))
    expected = 0.8 + np.array([0, -0.1, 0.05]) / np.sqrt(2)
    np.testing.assert_allclose(sweep.ranking("snn", "auroc"), expected)


def test_a_model_that_lacks_a_scenario_has_no_mean(sweep_folder):
    page = read_page(sweep_folder)
    name, first, second, mean, *_ = page.table("auroc").rows[-1]
    assert (name, second, mean) == ("evan", None, None)
    assert first > 0.5
    assert len(page.table("unfinished").rows) == 2


def test_a_supervised_control_does_not_win(results):
    assert sweep_page(results).answer[0].startswith("snn detects best,")
    for cell in results["cells"][:4]:
        cell["model"] = "snn-supervised"
    assert (
        sweep_page(results).answer[0].startswith("<script>alert(1)</script> detects best without")
    )


@pytest.mark.parametrize(("margin", "said"), [(0.5, True), (0.0001, False)])
def test_a_close_lead_is_called_close(results, margin, said):
    for metrics in (cell["metrics"] for cell in results["cells"][:8]):
        metrics["ci95"]["auroc"] = [metrics["auroc"] - margin, metrics["auroc"] + margin]
    assert sweep_page(results).answer[-1].endswith("overlap.") == said


def test_a_sweep_in_which_all_failed_still_has_a_page(results, tmp_path):
    for cell in results["cells"]:
        cell["status"] = "failed"
    html = sweep_page(results).write(tmp_path).read_text("utf-8")
    assert "12 of 12 cells did not finish" in html


def test_one_command_refills_the_results_page(sweep_folder, results, tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    page = Path(shutil.copy(root / "docs/results.md", tmp_path))
    arguments = [sweep_folder, page, "--images", tmp_path / "images"]
    monkeypatch.setattr("sys.argv", ["results_page.py", *map(str, arguments)])
    runpy.run_path(str(root / "benchmarks/results_page.py"), run_name="__main__")
    text = page.read_text("utf-8")
    auroc = np.mean([cell["metrics"]["auroc"] for cell in results["cells"][:4]])
    assert f"| snn | {auroc:.3f} (" in text
    assert "| event-rate |" not in text
    assert "## Method" in text
    assert "(images/accuracy-against-cost.svg)" in text
    assert (tmp_path / "images/accuracy-against-cost.svg").exists()

import csv
import json
from xml.etree import ElementTree

import pytest

from oddspike.errors import OddspikeError
from oddspike.pipeline import report
from oddspike.recording import Interval
from oddspike.report import read_page


def results_of(folder):
    return json.loads((folder / "results.json").read_bytes())


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_files_hold_the_stored_figures(run_folder):
    models = results_of(run_folder)["models"]
    rows = rows_of(run_folder / "report/summary.csv")
    assert [row["Model"] for row in rows] == list(models)
    for row, entry in zip(rows, models.values(), strict=True):
        assert float(row["AUROC"]) == entry["metrics"]["auroc"]
        assert float(row["AUROC high"]) == entry["metrics"]["ci95"]["auroc"][1]
        assert float(row["Operations per 50 ms"]) == entry["ops"]["ops_per_50ms"]
    joules = float(rows_of(run_folder / "report/energy.csv")[-1]["Energy (estimated) [J]"])
    stored_uj = results_of(run_folder)["deploy"]["estimate"]["energy_uj_per_50ms"]["value"]
    assert joules == pytest.approx(stored_uj / 1e6)


def test_mistakes_add_up_to_the_evaluations_counts(run_folder):
    alarms = results_of(run_folder)["models"]["snn"]["metrics"]["alarms"]
    assert len(rows_of(run_folder / "report/misses.csv")) == alarms["anomalies"] - alarms["caught"]
    assert len(rows_of(run_folder / "report/false-alarms.csv")) == alarms["false_alarms"]


def test_names_stay_text_in_every_file(run_folder, names):
    extras = run_folder / "report"
    kinds = {row["Kind"] for row in rows_of(extras / "kinds-snn.csv")}
    assert kinds == {*names, "'=1+1"} - {"=1+1"}
    assert r"a\_b\&c" in (extras / "kinds-snn.tex").read_text("utf-8")
    assert set(names) <= set(ElementTree.parse(extras / "auroc-by-kind.svg").getroot().itertext())
    for plot in extras.glob("*.svg"):
        assert plot.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_bad_news_is_said_first(make_run, run_folder):
    results = results_of(run_folder)
    deploy = results["deploy"] | {"fits": False, "spike_mismatches": 7}
    deploy["verification"]["first_difference"] = {"engine": "lava", "layer": "pairs", "step": 3}
    results["models"]["evan"]["metrics"]["auroc"] = 0.999
    results["models"]["evan"]["training"]["effort"] = 0.15
    page = read_page(make_run(deploy=deploy, models=results["models"]))
    answer = " ".join(page.answer)
    for words in (
        "evan, does better",
        "does not fit",
        "disagree on 7 spikes",
        "pairs at step 3",
        "15% of its usual",
    ):
        assert words in answer
    assert "prednet failed: it diverged." in page.cautions


@pytest.mark.parametrize(
    ("truths", "words"),
    [
        ([], "How well it detects is unknown"),
        ([()], "no anomaly to catch"),
        ([(Interval(0, 10**6, "all"),)], "no normal activity"),
        ([(Interval(0, 10**5, "a"), Interval(0, 10**4, "b"), Interval(0, 10**6, "c"))], "of 3"),
    ],
)
def test_awkward_data_gets_a_true_answer(make_run, truths, words):
    page = read_page(make_run(truths, deploy=None))
    assert words in page.answer[0]
    assert page.table("summary").rows[0][-1] == "not checked"


def test_without_labels_alarms_are_listed_but_not_called_false(make_run, run_folder):
    models = results_of(run_folder)["models"]
    unlabelled = {name: entry | {"metrics": None} for name, entry in models.items()}
    page = read_page(make_run([()] * 9, models=unlabelled, samples=[]))
    assert f"raised {len(page.table('alarms').rows)} alarm" in page.answer[0]
    assert "AUROC" not in page.table("summary").csv()


def test_a_rebuild_is_the_same_and_keeps_the_users_files(make_run):
    folder = make_run([], deploy=None)
    report(folder)
    first = (folder / "report.html").read_bytes()
    (folder / "report/mine.tex").write_text("mine")
    report(folder)
    assert (folder / "report.html").read_bytes() == first
    assert (folder / "report/mine.tex").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("results.json", b""),
        ("results.json", b"[]"),
        ("results.json", b'{"kind": "run", "format_version": 1}'),
        ("scores/snn.npz", b"PK\x03\x04"),
        ("scores/snn.npz", b""),
        ("samples/0.npz", b"text"),
    ],
)
def test_damage_is_named(make_run, name, content):
    folder = make_run([()])
    (folder / name).write_bytes(content)
    with pytest.raises(OddspikeError, match="damaged"):
        report(folder)
    assert not (folder / "report.html").exists()


@pytest.mark.parametrize("value", ["0.9", None, [], float("nan")])
def test_a_figure_of_the_wrong_type_is_named_by_its_keys(make_run, value):
    folder = make_run([()])
    results = results_of(folder)
    results["models"]["evan"]["ops"]["ops_per_50ms"] = value
    (folder / "results.json").write_text(json.dumps(results))
    with pytest.raises(OddspikeError, match=r"damaged \(models\.evan\.ops\.ops_per_50ms: "):
        read_page(folder)


def test_a_fault_in_the_drawing_is_not_blamed_on_the_results(make_run, monkeypatch):
    monkeypatch.setattr("oddspike.report.plots.charts.bars", None)
    with pytest.raises(TypeError):
        read_page(make_run([], deploy=None))


def test_a_folder_without_results_is_refused(tmp_path):
    with pytest.raises(OddspikeError, match=r"no results\.json"):
        report(tmp_path)

"""A command removes or replaces only what it wrote and nobody has changed since."""

import hashlib
import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from oddspike import OddspikeError, pipeline
from oddspike.errors import OddspikeWarning
from oddspike.ledger import Ledger

pytestmark = pytest.mark.filterwarnings("ignore::oddspike.errors.OddspikeWarning")

RELEASED = Path(__file__).parents[1] / "stored/1"
SCENE = """\
extends = "conveyor"
camera = { width = 32, height = 24 }
dataset = { clip_s = 1.5, train_s = 3.0, clips_per_kind = 1, normal_clips = 1 }
"""
"""That of the run in ``RELEASED``."""
BRIEF = ["dataset.clips_per_kind=0"]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "tiny.toml"
    path.write_text(SCENE)
    return path


@pytest.fixture
def run(scene):
    options = {"model": "event-rate", "baselines": [], "workers": 1, "overrides": BRIEF}
    return lambda out, source=scene, **changes: pipeline.run(source, out, **options | changes)


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A copy of the stored folders. Keys hold the version, so it is set to theirs."""
    for module in ("oddspike.files", "oddspike.pipeline.storage.workspace"):
        monkeypatch.setattr(f"{module}.__version__", "0.1.0")
    return shutil.copytree(RELEASED, tmp_path / "released")


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def edit(path):
    """Adds a line, which leaves every format here readable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(b" \n")
    return path.read_bytes()


def assert_refused_whole(folder, command, message):
    before = contents(folder)
    with pytest.raises(OddspikeError, match=message):
        command()
    assert contents(folder) == before


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("verb", ["run", "simulate", "antshapes", "sweep"])
def test_force_replaces_no_output_that_was_changed(tmp_path, scene, site, run, verb):
    out, grid = tmp_path / "out", tmp_path / "grid.toml"
    grid.write_text(f'scenarios = {json.dumps(str(site))}\nmodels = "event-rate"\nseeds = [0, 1]')
    amounts = [*BRIEF, "dataset.clip_s=0.1", "dataset.train_s=0.1"]
    simulating = {"overrides": amounts, "force": True, "workers": 1}
    command = {
        "run": lambda: run(out, force=True),
        "simulate": lambda: pipeline.simulate(scene, out, **simulating),
        "antshapes": lambda: pipeline.simulate(scene, out, layout=verb, **simulating),
        "sweep": lambda: pipeline.sweep(grid, out, workers=1, force=True),
    }[verb]
    command()
    outputs = {
        name: content
        for name, content in contents(out).items()
        if not name.endswith((".sha256", "sweep.json"))
    }
    assert len(outputs) > 3
    for name, content in outputs.items():
        edit(out / name)
        assert_refused_whole(out, command, f"{name} has been changed")
        (out / name).write_bytes(content)
    command()
    assert {name for name in contents(out) if name.startswith("superseded")} == set()
    for ledger in out.rglob("*.sha256"):
        for checksum, name in map(str.split, ledger.read_text().splitlines()):
            assert hashlib.sha256((ledger.parent / name).read_bytes()).hexdigest() == checksum


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("by_release", [False, True])
class TestRun:
    @pytest.fixture
    def out(self, tmp_path, run, released, by_release):
        if not by_release:
            run(tmp_path / "run")
        return released / "run" if by_release else tmp_path / "run"

    def test_notes_stay_wherever_they_are(self, out, run):
        folders = ("report", "model", "models/hats", "scores", "samples", "data", ".")
        notes = {path: edit(path) for path in (out / name / "notes.txt" for name in folders)}
        assert run(out, seed=5, force=True)["repeat"]["seed"] == 5
        assert {path: path.read_bytes() for path in notes} == notes
        assert pipeline.load(out).provenance["seed"] == 5

    @pytest.mark.parametrize("name", ["train/mine.npz", "test/day 2/mine.raw"])
    def test_a_recording_among_the_clips_stops_force(self, out, run, name):
        edit(out / "data" / name)
        assert_refused_whole(out, lambda: run(out, force=True), f"did not make .*{name}")

    def test_edited_labels_stop_force(self, out, run):
        edit(out / "data/labels.csv")
        assert_refused_whole(out, lambda: run(out, force=True), "labels.csv has been changed")

    @pytest.mark.parametrize("moved", [["model"], ["model", "results.json", "data"]])
    def test_what_is_left_of_a_run_needs_force(self, tmp_path, out, run, moved):
        for name in moved:
            (out / name).rename(tmp_path / name)
        assert_refused_whole(out, lambda: run(out, seed=5), "--force")

    @pytest.mark.parametrize("name", ["model", "data", "data/train"])
    def test_a_folder_that_was_moved_and_linked_back_stays(self, tmp_path, out, run, name):
        (out / name).rename(tmp_path / "kept")
        (out / name).symlink_to(tmp_path / "kept")
        assert_refused_whole(tmp_path, lambda: run(out, force=True), "link|did not make")

    def test_a_run_on_other_data_leaves_none_of_the_old(self, out, run, site):
        run(out, site, overrides=[], force=True)
        assert not [name for name in contents(out) if "test-" in name and "superseded" not in name]


@pytest.mark.usefixtures("no_report")
def test_files_of_the_release_that_cannot_be_checked_are_kept(released, run):
    out = released / "run"
    edit(out / "results.json")
    before = contents(out)
    with pytest.warns(OddspikeWarning, match="kept in .*superseded"):
        run(out, force=True)
    after = contents(out)
    for name in before.keys() - {"data/labels.csv"}:
        kept = f"data/superseded/1/{name[5:]}" if name[:5] == "data/" else f"superseded/1/{name}"
        assert after[kept] == before[name]
    run(out, force=True)
    assert not list(out.rglob("superseded/2"))


def test_a_run_of_the_release_needs_force(released, scene):
    options = {"baselines": ["event-rate", "hats"], "effort": 0.05}
    assert_refused_whole(
        released, lambda: pipeline.run(scene, released / "run", **options), "add --force"
    )


@pytest.mark.usefixtures("no_report")
def test_a_run_without_checksums_resumes(tmp_path, run, figures):
    first = run(tmp_path)
    for path in [*tmp_path.rglob("*.sha256"), tmp_path / "results.json", tmp_path / "report.html"]:
        path.unlink()
    assert_refused_whole(tmp_path, lambda: run(tmp_path), "parts of this run")
    (tmp_path / ".stages").mkdir()
    assert figures(run(tmp_path)) == figures(first)


@pytest.mark.parametrize("by_release", [False, True])
def test_adding_val_never_discards_edits_to_the_labels(tmp_path, released, scene, by_release):
    out = released / "run/data" if by_release else tmp_path / "data"
    if not by_release:
        pipeline.simulate(scene, out, workers=1)
    labels = (out / "labels.csv").read_bytes()
    (out / "labels.csv").write_bytes(labels + b"test/test-normal-000.npz,0.1,0.5,glare\n")
    adding = {"val": True, "workers": 1}
    assert_refused_whole(
        out, lambda: pipeline.simulate(scene, out, **adding), "labels.csv has been"
    )
    (out / "labels.csv").write_bytes(labels)
    clip = edit(out / "train/train-normal-000.npz")
    assert pipeline.simulate(scene, out, **adding)["clips_made"] == len(list(out.glob("val/*"))) > 0
    assert set(labels.splitlines()) <= set((out / "labels.csv").read_bytes().splitlines())
    assert (out / "train/train-normal-000.npz").read_bytes() == clip
    assert not (out / "superseded").exists()


@pytest.mark.usefixtures("no_report")
def test_a_sweep_of_the_release_is_reused_and_forced_without_loss(released):
    grid, out = released / "grid.toml", released / "sweep"
    grid.write_text('scenarios = "run/data"\nmodels = "event-rate"\n')
    (trial,) = out.glob("cells/*")
    notes = {path: edit(path) for path in (trial / "notes.txt", trial / "model/notes.txt")}
    before = contents(out)
    assert pipeline.sweep(grid, out, workers=1)["this_time"]["reused"] == 1
    assert pipeline.sweep(grid, out, workers=1, force=True)["this_time"]["made"] == 1
    assert {path: path.read_bytes() for path in notes} == notes
    assert set(before.values()) <= set(contents(out).values())


@pytest.mark.usefixtures("no_report")
def test_a_table_is_kept_when_another_grid_drops_its_trials(tmp_path, site):
    grid, tables = tmp_path / "grid.toml", []
    for seeds in ([0], [0, 1], [1]):
        grid.write_text(
            f'scenarios = {json.dumps(str(site))}\nmodels = "event-rate"\nseeds = {seeds}'
        )
        pipeline.sweep(grid, tmp_path / "out", workers=1)
        tables.append((tmp_path / "out/results.json").read_bytes())
    assert contents(tmp_path / "out/superseded") == {"1/results.json": tables[1]}


@pytest.mark.parametrize("by_release", [False, True])
def test_a_report_keeps_edited_tables_and_updates_the_rest(released, by_release):
    out = released / "sweep"
    pipeline.report(out)
    if by_release:
        (out / "report.sha256").unlink()
    mine = {path: edit(path) for path in (out / "report/auroc.tex", out / "report/mine.csv")}
    results = json.loads((out / "results.json").read_bytes())
    results["cells"][0]["scenario"] = "dock"
    (out / "results.json").write_text(json.dumps(results))
    with pytest.warns(OddspikeWarning, match=r"auroc\.tex has been changed.*not updated"):
        pipeline.report(out)
    assert {path: path.read_bytes() for path in mine} == mine
    assert "dock" in (out / "report/auroc.csv").read_text()
    assert not list(out.glob("report/*-data.*"))
    edit(out / "report.html")
    assert_refused_whole(out, lambda: pipeline.report(out), "report.html has been changed")


def test_a_page_of_the_users_own_is_not_taken_for_a_report(released):
    edit(released / "sweep/report.html")
    assert_refused_whole(released, lambda: pipeline.report(released / "sweep"), "not written by")


@pytest.mark.parametrize("name", ["../thesis.tex", "{}/thesis.tex"])
def test_a_ledger_reaches_nothing_outside_its_folder(tmp_path, name):
    checksum, name = (
        hashlib.sha256(edit(tmp_path / "thesis.tex")).hexdigest(),
        name.format(tmp_path),
    )
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a.sha256").write_text(f"{checksum}  {name}\n")
    Ledger(tmp_path / "out/a.sha256").remove([name])
    assert (tmp_path / "thesis.tex").exists()


@pytest.mark.parametrize("seed", range(5))
def test_a_ledger_follows_any_sequence_of_writes_edits_and_removals(tmp_path, seed):
    rng, expected, users = np.random.default_rng(seed), {}, set()
    for step in range(150):
        name = str(rng.choice(["a", "b/c", "b/d e"]))
        ledger, content = Ledger(tmp_path / "a.sha256"), str(step).encode()
        action = rng.choice(["write", "remove", "save", "user edits", "user deletes"])
        if action == "write":
            with suppress(OddspikeError), ledger.writing(name) as draft:
                draft.write_bytes(content)
            expected |= {} if name in users else {name: content}
        elif action == "remove":
            ledger.remove([name])
            expected = {k: v for k, v in expected.items() if k != name or k in users}
        elif action == "save":
            ledger.save()
        elif action == "user edits":
            expected[name] = edit(tmp_path / name)
            users.add(name)
        elif expected.pop(name, None):
            (tmp_path / name).unlink()
            users.discard(name)
        assert {k: v for k, v in contents(tmp_path).items() if k != "a.sha256"} == expected

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from oddspike import OddspikeError, pipeline
from oddspike.pipeline.storage.workspace import locked
from oddspike.pipeline.sweeps import trials
from oddspike.pipeline.sweeps.grid import read_grid, trials_of
from oddspike.sweep_summary import SweepSummary

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::oddspike.errors.OddspikeWarning"),
]


@pytest.fixture
def write_grid(tmp_path, site):
    def write(rest='models = ["event-rate"]\nseeds = [0, 1, 2]', source=site):
        path = tmp_path / "grid.toml"
        path.write_text(f"scenarios = [{json.dumps(str(source))}]\n{rest}")
        return path

    return write


def sweep(grid, **options):
    return pipeline.sweep(grid, grid.parent / "out", **{"workers": 1} | options)


def wait_for(condition):
    deadline_s = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.05)
    return found


def test_a_trial_holds_what_train_and_evaluate_give(write_grid, site, site_models):
    (trial,) = sweep(write_grid('models = "event-rate"'))["cells"]
    expected = pipeline.evaluate(site_models("event-rate"), site)
    assert trial["metrics"]["by_kind"] == expected["by_kind"]
    assert trial["training"]["cpu_s"] > 0


def test_subsets_add_up_in_one_table(write_grid):
    grid = write_grid()
    first = sweep(grid, seeds=[1])
    assert [trial["status"] for trial in first["cells"]] == ["pending", "done", "pending"]
    assert not first["table"][0]["complete"]
    second = sweep(grid)
    assert second["this_time"] == {"made": 2, "reused": 1, "failed": 0}
    assert second["cells"][1] == first["cells"][1]
    assert second["table"][0]["complete"]
    assert sweep(grid, seeds=[2], force=True)["this_time"] == {"made": 1, "reused": 0, "failed": 0}


def test_trials_follow_the_datas_contents_and_not_its_place(
    tmp_path, write_grid, write_site, write_clip
):
    data = write_site(tmp_path / "a")
    sweep(write_grid(source=data))
    data = shutil.move(data, tmp_path / "b")
    assert sweep(write_grid(source=data))["this_time"]["reused"] == 3
    write_clip(data / "test/calm0.npz", 99)
    assert sweep(write_grid(source=data))["this_time"]["reused"] == 0


def test_every_input_is_in_the_key(write_grid, tiny_scene):
    text = 'models = ["evan", "hats"]\nseeds = [0, 1]\neffort = [1, 0.5]\nsettings.evan.a = [1, 2]'
    grids = [(text, "lanes"), (text, tiny_scene), (text + "\nfalse_alarms_per_min = 2", "lanes")]
    keys = []
    for arguments in grids:
        path = write_grid(*arguments)
        made = trials_of(read_grid(path), path, None)
        keys += [trial.key for trial in made]
    assert len(set(keys)) == len(keys) == 3 * (8 + 4)
    assert made[-1].variant == "hats effort=0.5"
    assert made[1].variant == "evan a=2 effort=1.0"


def test_a_scenario_is_simulated_once_or_taken_from_a_folder(tmp_path, write_grid, tiny_scene):
    grid = write_grid(source=tiny_scene)
    simulated = sweep(grid)
    (dataset,) = tmp_path.glob("out/datasets/*/data")
    shutil.copytree(dataset, tmp_path / "kept/tiny")
    given = pipeline.sweep(grid, tmp_path / "other", data=tmp_path / "kept", workers=1)
    assert not (tmp_path / "other/datasets").exists()
    assert given["table"][0]["auroc"] == simulated["table"][0]["auroc"]


def test_a_failed_trial_stops_no_other(write_grid, oddspike_command):
    grid = write_grid('models = ["event-rate", "hats"]\nsettings.event-rate.depth = 3')
    outcome = oddspike_command("sweep", grid, "--out", grid.parent / "out", "--workers", 1)
    assert outcome.status == 1
    assert "1 made, 0 reused, 1 failed" in outcome.out
    failed, done = json.loads((grid.parent / "out/results.json").read_text())["cells"]
    assert (failed["status"], done["status"]) == ("failed", "done")
    assert "depth" in failed["error"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('models = ["evna"]', "Did you mean 'evan'"),
        ('models = ["evan"]\nseed = 3', "Did you mean 'seeds'"),
        ('models = ["evan"]\nsettings.snn.a = 1', "settings: unknown model 'snn'"),
        ('models = ["evan"]\noverrides.evan.seed = 1', "Did you mean 'seeds'"),
        ("models = []", "models"),
        ('models = ["evan"', "not valid TOML"),
        (
            'models = ["evan"]\n' + "".join(f"settings.evan.s{i} = [1, 2]\n" for i in range(40)),
            "limit",
        ),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_work(write_grid, text, message):
    grid = write_grid(text)
    with pytest.raises(OddspikeError, match=rf"grid\.toml.*{message}"):
        sweep(grid)
    assert not (grid.parent / "out").exists()


def test_another_kind_of_folder_is_refused(tmp_path, write_grid, site):
    pipeline.run(site, tmp_path / "out", model="event-rate", baselines=[])
    with pytest.raises(OddspikeError, match="not made by a sweep"):
        sweep(write_grid(), force=True)


def test_the_table_weighs_scenarios_equally():
    def trial(scenario, seed, auroc):
        return {
            **{"variant": "m", "model": "m", "spiking": False, "scenario": scenario, "seed": seed},
            "status": "done",
            "metrics": dict.fromkeys(["auroc", "ap", "eer", "f1"], auroc),
            "ops": {"ops_per_50ms": 1, "host_ops_per_50ms": 1},
            "training": {"cpu_s": 1},
        }

    aurocs = [("a", 0, 0.5), ("a", 1, 0.7), ("a", 2, 0.9), ("b", 0, 0.9), ("b", 1, 0.9)]
    (row,) = SweepSummary([trial(*each) for each in aurocs]).table()
    assert row["auroc"] == pytest.approx(0.8)
    assert row["auroc_seed_sd"] == pytest.approx(0.1 / 2**0.5)
    assert row["by_scenario"]["a"]["auroc_seed_sd"] == pytest.approx(0.2)


def test_the_benchmark_suite_has_every_model():
    from oddspike.models.registry import MODELS

    assert set(read_grid(Path(__file__).parents[2] / "benchmarks/suite.toml").models) == set(MODELS)


@contextmanager
def started(*words, **options):
    process = subprocess.Popen([sys.executable, "-m", *map(str, words)], text=True, **options)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


@contextmanager
def trial_held(grid, index):
    """Holds a trial's lock, so that a worker stops there. Gives the finished trials' files."""
    root, trial = grid.parent / "out", trials_of(read_grid(grid), grid, None)[index]
    sweep(grid, seeds=[0])
    with locked(root / "cells" / trial.key):
        yield lambda: sorted(root.glob("cells/*/cell.json"))


def test_the_users_cluster_gives_the_same_numbers_though_a_worker_is_killed(
    tmp_path, write_grid, figures
):
    from concurrent.futures import ThreadPoolExecutor

    from distributed import Client

    grid = write_grid('models = ["event-rate"]\nseeds = [0, 1, 2, 3]')
    local = pipeline.sweep(grid, tmp_path / "local", workers=1)
    contact = tmp_path / "scheduler.json"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common = [*loopback, "--scheduler-file", contact]
    worker = ["dask", "worker", *common, "--no-nanny", "--local-directory", tmp_path]
    with (
        started("dask", "scheduler", *common, "--port", 0),
        started(*worker, "--nthreads", 1, "--name", "a") as a,
        started(*worker, "--nthreads", 1, "--name", "b") as b,
        Client(scheduler_file=str(contact), set_as_default=False) as watcher,
        ThreadPoolExecutor(1) as pool,
    ):
        watcher.wait_for_workers(2, timeout=120)
        with trial_held(grid, 3) as finished:
            remote = pool.submit(sweep, grid, scheduler=watcher.scheduler.address)
            wait_for(lambda: len(finished()) == 3 or remote.done())
            wait_for(lambda: sum(map(len, watcher.processing().values())) == 1)
            busy = next(address for address, keys in watcher.processing().items() if keys)
            {"a": a, "b": b}[watcher.scheduler_info()["workers"][busy]["name"]].kill()
        assert figures(remote.result(120)) == figures(local)


@pytest.mark.parametrize(
    ("stop", "status", "said"),
    [(signal.SIGINT, 130, "oddspike: stopped."), (signal.SIGKILL, -signal.SIGKILL, "")],
)
def test_the_local_cluster_ends_with_the_command(write_grid, stop, status, said):
    grid = write_grid()
    words = ["oddspike.cli", "sweep", grid, "--out", grid.parent / "out", "--workers", 2]
    options = {"stderr": subprocess.PIPE, "start_new_session": True}
    with trial_held(grid, 2) as finished, started(*words, **options) as command:
        wait_for(lambda: len(finished()) == 2)
        family = [parent := psutil.Process(command.pid), *parent.children(recursive=True)]
        assert {c.laddr.ip for each in family for c in each.net_connections()} == {"127.0.0.1"}
        os.killpg(command.pid, stop)  # as a terminal does
        assert command.communicate(timeout=60)[1].strip() == said
        assert command.returncode == status
        wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))
    assert sweep(grid)["this_time"] == {"made": 1, "reused": 2, "failed": 0}


def test_a_worker_without_the_file_system_says_so(tmp_path, write_grid, site):
    grid = write_grid()
    with pytest.raises(OddspikeError, match="share the file system"):
        trials.make(tmp_path / "unseen", trials_of(read_grid(grid), grid, None)[0], site)


def test_the_chip_is_passed_on_and_tells_trials_apart(write_grid):
    grid = write_grid('models = ["snn", "event-rate"]\neffort = 0.01\ntarget = "loihi1"')
    snn, control = sweep(grid, cores=12)["cells"]
    assert (snn["training"]["target"], snn["training"]["cores"]) == ("loihi1", 12)
    assert control["status"] == "done"
    other = sweep(grid, target="loihi2", cores=12, models=["event-rate"])["cells"][0]
    assert other["status"] == "pending"

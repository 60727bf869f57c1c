import math
import os
import socket
import subprocess
import sys

import pytest

from oddspike import OddspikeError
from oddspike.errors import OddspikeWarning, notify
from oddspike.pipeline import cluster
from oddspike.pipeline.cluster import run_jobs

SCRIPT = """
import os, sys, warnings
from oddspike.errors import notify
from oddspike.pipeline.cluster import run_jobs

def job(n):
    notify(f"note {n}")
    print("this must not reach stdout")
    return os._exit(1) if n == 2 else 1 / n

before, results = dict(os.environ), {}
with warnings.catch_warnings(record=True) as notes:
    for index, results[index] in run_jobs(job, [(4,), (0,), (2,)], 2, keep_going=True):
        assert sys.modules["__main__"].job is job
print(results[0], type(results[1]).__name__, "died" in str(results[2]))
print(sorted(str(note.message) for note in notes), before == dict(os.environ))
"""


def test_a_script_with_no_main_guard_gets_results_errors_and_notes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    out = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True, timeout=120)
    assert out.splitlines() == ["0.25 ZeroDivisionError True", "['note 0', 'note 4'] True"]


def test_a_job_that_waits_behind_one_that_ends_its_worker_is_not_blamed():
    jobs = [(os._exit, 1), (math.sqrt, 4), (math.sqrt, 9)]
    with cluster._local(1) as address:
        results = dict(run_jobs(lambda f, x: f(x), jobs, scheduler=address, keep_going=True))
    assert "died" in str(results.pop(0))
    assert results == {1: 2.0, 2: 3.0}


def test_one_worker_is_this_process_and_a_failure_raises():
    jobs = run_jobs(math.sqrt, [(4,), (-1,)], workers=1)
    assert next(jobs) == (0, 2.0)
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        next(jobs)
    with pytest.warns(OddspikeWarning, match="mind"):
        list(run_jobs(notify, [("mind this",)]))


def test_a_scheduler_that_does_not_answer_is_an_error(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(OddspikeError, match="no Dask scheduler answers"):
            list(run_jobs(math.sqrt, [(4,)], scheduler=address))

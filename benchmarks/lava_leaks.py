"""Whether many Lava runs in a row leave a process, a descriptor or shared memory behind.

    python benchmarks/lava_leaks.py [--runs 100] [--notebook]

A third of the runs finish, a third are closed half way, and a third are only dropped.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import psutil

from oddspike.deploy import LavaEngine
from oddspike.network import INPUT, Dense, Layer, Network
from oddspike.spikes import Spikes


def held(groups: set[int]) -> dict[str, int]:
    def is_ours(process: psutil.Process) -> bool:
        try:
            return os.getpgid(process.pid) in groups and process.status() != psutil.STATUS_ZOMBIE
        except (ProcessLookupError, psutil.NoSuchProcess):
            return False

    return {
        "processes": sum(map(is_ours, psutil.process_iter())) + len(psutil.Process().children()),
        "descriptors": psutil.Process().num_fds(),
        "shared memory files": len(list(Path("/dev/shm").glob("*"))),
    }


def count_leaks(n_runs: int) -> None:
    constants = (np.full(4, n) for n in (4095, 4095, 1, 0))
    layer = Layer("a", (4, 1, 1), (Dense(INPUT, 2 * np.eye(4, dtype=int)),), *constants)
    network, inputs = Network((4, 1, 1), (layer,), ("a",)), Spikes.from_dense(np.ones((5, 4, 1, 1)))
    groups: set[int] = set()
    before = held(groups)
    for run in range(n_runs):
        engine = LavaEngine(network)
        groups.add(engine.pid)
        assert len(engine.run(inputs)["a"].index) == 16
        (engine.finish, engine.close, list)[run % 3]()
        del engine
    time.sleep(1)
    print(f"before: {before}\nafter {n_runs} runs: {held(groups)}")


def in_notebook(n_runs: int) -> None:
    import nbclient
    import nbformat

    cell = f"import runpy; runpy.run_path({__file__!r})['count_leaks']({n_runs})"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    nbclient.execute(notebook, timeout=None)
    print(*(output["text"] for output in notebook.cells[0].outputs), end="")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--notebook", action="store_true", help="run inside a Jupyter kernel")
    options = parser.parse_args()
    (in_notebook if options.notebook else count_leaks)(options.runs)

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
from numba.core import event
from oddspike.jit import kernel

if "full" in sys.argv:  # files can be made, but nothing fits in them
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

@kernel
def square(x, power=2):
    return x**power + 1 / (1 / x) - x  # at 0 this needs numpy's rules for division

@kernel
def total(n):
    if n < 0:
        raise ValueError("negative")
    return sum([square(float(i)) for i in range(n)])

with event.install_recorder("numba:compile") as compiles:
    print(round(total(4)), round(total(n=3)), "compiled" if compiles.buffer else "loaded")
try:
    total(-1)
except ValueError as error:
    print(error)
"""
COMPILED, LOADED = (["14", "5", how, "negative"] for how in ("compiled", "loaded"))
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs HOME and resource limits")


@pytest.fixture
def call(tmp_path):
    """Runs the kernel in a fresh process, from a folder whose __pycache__ cannot be made."""
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "__pycache__").touch()

    def run(home, *flags):
        env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
        env |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        words = [sys.executable, tmp_path / "script.py", *flags]
        return subprocess.check_output(words, env=env, text=True).split()

    return run


def test_a_read_only_install_caches_for_the_user(tmp_path, call):
    assert call(tmp_path / "home") == COMPILED
    assert call(tmp_path / "home") == LOADED


@posix_only
def test_a_kernel_runs_where_no_cache_folder_can_be_made(tmp_path, call):
    assert call(tmp_path / "script.py" / "home") == COMPILED


@posix_only
def test_a_full_disk_neither_stops_a_kernel_nor_spoils_its_cache(tmp_path, call):
    assert call(tmp_path / "home", "full") == COMPILED
    assert call(tmp_path / "home") == COMPILED
    assert call(tmp_path / "home", "full") == LOADED

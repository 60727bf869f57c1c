import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
import numpy as np
from oddspike.jit import kernel

@kernel
def squares(n):
    if n < 0:
        raise ValueError("negative")
    return np.arange(n) ** 2

print(squares(4).sum(), len(squares.stats.cache_hits), "scipy.linalg" in sys.modules)
try:
    squares(-1)
except ValueError as error:
    print(error)
"""


@pytest.fixture
def call(tmp_path):
    """Runs the kernel in a fresh process, from a folder whose __pycache__ cannot be made."""
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "__pycache__").touch()

    def run(home):
        env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
        env |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        words = [sys.executable, tmp_path / "script.py"]
        return subprocess.check_output(words, env=env, text=True).split()

    return run


def test_a_read_only_install_caches_for_the_user_and_loads_without_the_compiler(tmp_path, call):
    assert call(tmp_path / "home")[:2] == ["14", "0"]
    assert call(tmp_path / "home") == ["14", "1", "False", "negative"]


@pytest.mark.skipif(sys.platform == "win32", reason="the cache folder does not follow HOME")
def test_a_kernel_runs_where_nothing_can_be_written(tmp_path, call):
    assert call(tmp_path / "script.py" / "home")[:2] == ["14", "0"]

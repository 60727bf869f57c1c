from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))
each = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@each
def test_it_is_stored_without_outputs(path):
    assert outputs(nbformat.read(path, 4)) == []


@each
def test_it_runs_and_shows_pictures(path, tmp_path):
    client = NotebookClient(nbformat.read(path, 4), timeout=1200)
    shown = [output.get("data", {}) for output in outputs(client.execute(cwd=str(tmp_path)))]
    assert any("image/svg+xml" in data or "<img" in data.get("text/html", "") for data in shown)
    assert not any(" object at 0x" in data.get("text/plain", "") for data in shown)

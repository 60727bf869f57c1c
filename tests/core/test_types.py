import json

import numpy as np
import pytest

from oddspike.errors import OddspikeError
from oddspike.files import atomic, read_stamped, stamp, write_json
from oddspike.network import INPUT, Conv, Layer, Network
from oddspike.network_state import pack_network, unpack_network
from oddspike.ops import LayerOps, OpCounts
from oddspike.spikes import Spikes


@pytest.mark.parametrize("graded", [False, True])
def test_spikes_survive_cutting_and_joining(graded):
    dense = np.random.default_rng(0).integers(0, 4 if graded else 2, (7, 3, 4, 5))
    spikes = Spikes.from_dense(dense, graded)
    parts = [spikes.steps(0, 2), spikes.steps(2, 2), spikes.steps(2, 99)]
    assert np.array_equal(Spikes.join(parts).to_dense(), dense)


def test_a_neuron_is_numbered_by_row_then_column_then_channel():
    dense = np.zeros((1, 3, 4, 5))
    dense[0, 2, 1, 3] = 1
    assert Spikes.from_dense(dense).index.tolist() == [(1 * 5 + 3) * 3 + 2]


def test_a_network_survives_json():
    conv = Conv(INPUT, np.full((1, 2, 3, 3), 2), stride=(2, 1), delay=3)
    layer = Layer("a", (1, 2, 3), (conv,), *np.arange(4).reshape(4, 1))
    settings, arrays = pack_network(Network((2, 5, 5), (layer,), ("a",)))
    (opened,) = unpack_network(json.loads(json.dumps(settings)), arrays).layers
    assert (opened.shape, opened.vth.tolist()) == ((1, 2, 3), [2])
    assert (opened.projections[0].stride, opened.projections[0].delay) == ((2, 1), 3)
    assert np.array_equal(opened.projections[0].weight, conv.weight)


def test_operations_are_counted_for_each_window():
    chip = LayerOps("chip", accumulates=10, multiply_accumulates=5, neuron_updates=4)
    host = LayerOps("host", on_host=True, accumulates=12)
    summary = (OpCounts((chip,), 1) + OpCounts((chip, host), 3)).summary()
    assert (summary["ops_per_50ms"], summary["host_ops_per_50ms"]) == (15, 3)


def test_a_failed_write_leaves_the_old_result_and_no_litter(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "out") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [({"format_version": 99}, "Upgrade"), ({"kind": "run"}, "describes a run")],
)
def test_a_newer_or_other_file_is_refused(tmp_path, content, cause):
    write_json(tmp_path / "model.json", stamp("model") | content)
    with pytest.raises(OddspikeError, match=cause):
        read_stamped(tmp_path / "model.json", "model")

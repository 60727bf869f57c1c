"""The verbs deploy and export, and the table of engines."""

import errno
import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from oddspike import pipeline
from oddspike.calibration import Calibration
from oddspike.data import read, write
from oddspike.deploy import from_nir
from oddspike.deploy.engines import verification
from oddspike.deploy.lava.adapter import lava_can_run
from oddspike.detector import Detector
from oddspike.errors import OddspikeError
from oddspike.model import Scorer, SpikingModel
from oddspike.network import INPUT, Conv, GradedLayer, Layer, Network
from oddspike.pipeline.backends import backend
from oddspike.recording import Recording, make_events
from oddspike.spikes import Spikes

N_WINDOWS = 30


def encode(events, first, n_windows, n_steps=1):
    frames = np.zeros((n_windows * n_steps, 2, 6, 8), bool)
    frames[(events["t"] // 50_000 - first) * n_steps, events["p"], events["y"], events["x"]] = True
    return Spikes.from_dense(frames)


def copy_of(name, source):
    conv = Conv(source, np.full((2, 1, 1, 1), 2), groups=2)
    return Layer(name, (2, 6, 8), (conv,), *(np.full(2, n) for n in (4095, 4095, 1, 0)))


class Copier(SpikingModel):
    """Two layers that repeat the input, so that every count is known."""

    network = Network((2, 6, 8), (copy_of("a", INPUT), copy_of("b", "a")), ("b",))
    step_us, map_cell_px = 50_000, 8
    fit = state = restore = None

    def scorer(self, backend):
        return SpikeCount(backend.engine(self.network))

    def encode(self, recording):
        return encode(recording.events, 0, recording.n_windows)


class SpikeCount(Scorer):
    def __init__(self, engine, n_steps=1):
        self.engine, self.n_steps = engine, n_steps

    def push(self, events, first_window, n_windows):
        outputs = self.engine.run(encode(events, first_window, n_windows, self.n_steps))
        counts = np.diff(outputs["b"].offsets[:: self.n_steps])
        return counts, counts.reshape(-1, 1, 1).astype(np.float32)

    def ops(self):
        return self.engine.ops()


@pytest.fixture
def copier():
    return Detector("copier", Copier(), backend(), np.zeros((6, 8), bool), Calibration(9, 9, 1, 1))


@pytest.fixture
def only_train(tmp_path):
    """Three pixels fire in every window."""
    t_us = np.repeat(np.arange(N_WINDOWS) * 50_000, 3)
    events = make_events(np.tile([0, 3, 7], N_WINDOWS), 2, t_us, 1)
    write(tmp_path / "data/train/a.npz", Recording(events, (8, 6, 2)))
    return tmp_path / "data"


@pytest.mark.skipif(not lava_can_run(), reason="Lava is not installed")
def test_deploy_verifies_counts_and_states_the_lag(copier, only_train):
    result = pipeline.deploy(copier, only_train, target="loihi1", steps=20)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert result["verified"] and result["verification"]["config"] == "Loihi1SimCfg"
    assert (result["spikes_compared"], result["spike_mismatches"]) == (20 * 2 * 3, 0)
    assert (result["fits"], result["cores"], result["ops_per_50ms"]) == (True, 2, 2 * (96 + 3))
    assert (result["messages_in_per_50ms"], result["messages_out_per_50ms"]) == (3, 3)
    assert [layer["sparsity"] for layer in result["layers"]] == [1 - 3 / 96] * 2
    assert result["dense_twin"]["ops_per_50ms"] == 2 * (96 + 2 * 96)
    on_chip, on_host = (result[k]["event_to_alarm_ms"]["value"] for k in ("estimate", "latency"))
    assert result["estimate"]["pipeline_lag_steps"] == 2
    assert on_chip - on_host == pytest.approx(100, abs=0.1)


class Flushed(Copier):
    """Graded layers, whose input comes in the first of four steps."""

    layers = (copy_of("a", INPUT), copy_of("b", "a"))
    layers = tuple(GradedLayer(a.name, a.shape, a.projections, np.array([0, 0])) for a in layers)
    network = Network((2, 6, 8), layers, ("a", "b"))
    step_us, flush_steps = 12_500, 3

    def scorer(self, backend):
        return SpikeCount(backend.engine(self.network), 4)

    def encode(self, recording):
        return encode(recording.events, 0, recording.n_windows, 4)


@pytest.mark.skipif(not lava_can_run(), reason="Lava is not installed")
def test_a_flushed_network_is_verified_where_it_is_busy_and_lags_by_chip_steps(copier, tmp_path):
    t_us = np.r_[0, np.arange(10, N_WINDOWS) * 50_000]  # nine silent windows after the first
    write(tmp_path / "data/test/a.npz", Recording(make_events(0, 2, t_us, 1), (8, 6, 2)))
    result = pipeline.deploy(replace(copier, model=Flushed()), tmp_path / "data", steps=20)
    assert result["verified"] and result["spikes_compared"] == 5 * 2 and result["fits"]
    assert result["messages_in_per_50ms"] == pytest.approx(21 / N_WINDOWS)
    assert result["messages_out_per_50ms"] == pytest.approx(42 / N_WINDOWS)
    assert result["dense_twin"]["ops_per_50ms"] == 2 * (96 + 2 * 96)  # once a window
    on_chip, on_host = (result[k]["event_to_alarm_ms"]["value"] for k in ("estimate", "latency"))
    assert on_chip - on_host == pytest.approx(3e-3 * result["estimate"]["step_time_us"]["value"])


def test_without_lava_the_rest_is_reported(copier, only_train, monkeypatch):
    monkeypatch.setattr(verification, "lava_can_run", lambda: False)
    result = pipeline.deploy(copier, only_train)
    assert (result["verified"], result["spikes_compared"]) == (False, 0)
    assert result["spike_mismatches"] is None and "lava-nc" in result["verification"]["install"]
    assert result["fits"] and result["measured_on"]["split"] == "train"


@pytest.mark.parametrize(
    ("options", "message"), [({"steps": 0}, "at least 1"), ({"target": "loihi"}, "Did you mean")]
)
def test_bad_options_are_refused(copier, only_train, options, message):
    with pytest.raises(OddspikeError, match=message):
        pipeline.deploy(copier, only_train, **options)


def test_export_by_extension_and_never_over_a_file(copier, tmp_path):
    pipeline.export(copier, tmp_path / "a.ONNX")
    onnx.checker.check_model(tmp_path / "a.ONNX")
    pipeline.export(copier, tmp_path / "b", format="nir")
    assert from_nir(tmp_path / "b").outputs == ("b",)
    before = (tmp_path / "b").read_bytes()
    with pytest.raises(OddspikeError, match="already exists"):
        pipeline.export(copier, tmp_path / "b", format="onnx")
    assert (tmp_path / "b").read_bytes() == before
    with pytest.raises(OddspikeError, match="named as onnx"):
        pipeline.export(copier, tmp_path / "c.onnx", format="nir")
    with pytest.raises(OddspikeError, match="Choose from: onnx, nir"):
        pipeline.export(copier, tmp_path / "c.pt")


@pytest.mark.parametrize("format", ["onnx", "nir"])
def test_force_replaces_an_export_but_no_other_file(copier, only_train, tmp_path, format):
    recording = only_train / "train/a.npz"
    write(tmp_path / "a.h5", read(recording))
    (tmp_path / "labels.csv").write_text("file,start_s,end_s\n")
    (tmp_path / "empty").touch()
    for path in (recording, *(tmp_path / name for name in ("a.h5", "labels.csv", "empty"))):
        before = path.read_bytes()
        with pytest.raises(OddspikeError, match="not an exported network"):
            pipeline.export(copier, path, format=format, force=True)
        assert path.read_bytes() == before
    with pytest.raises(OddspikeError, match="is a folder"):
        pipeline.export(copier, only_train, format=format, force=True)
    pipeline.export(copier, tmp_path / "b", format=format)
    pipeline.export(copier, tmp_path / "b", format="nir", force=True)
    assert from_nir(tmp_path / "b").outputs == ("b",)


@pytest.mark.parametrize("name", ["a.onnx", "a.nir"])
def test_an_export_that_cannot_be_written_keeps_the_old_one(copier, tmp_path, name):
    resource = pytest.importorskip("resource")
    pipeline.export(copier, tmp_path / name)
    before, limits = (tmp_path / name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            pipeline.export(copier, tmp_path / name, force=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and caught.value.strerror == "File too large"
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_nir_refuses_graded_layers_and_names_the_remedy(copier, tmp_path):
    with pytest.raises(OddspikeError, match="--target loihi1"):
        pipeline.export(replace(copier, model=Flushed()), tmp_path / "a.nir")
    assert not list(tmp_path.iterdir())


def test_a_model_without_a_network_is_refused(copier, only_train, tmp_path):
    class Plain:
        def with_threshold(self, threshold):
            return self

        def graph(self):
            return None

    plain = replace(copier, name="plain", model=Plain())
    with pytest.raises(OddspikeError, match="'plain' has no spiking network"):
        pipeline.deploy(plain, only_train)
    for name, message in (("a.onnx", "no neural network"), ("a.nir", "Export it as ONNX")):
        with pytest.raises(OddspikeError, match=message):
            pipeline.export(plain, tmp_path / name)
        assert not (tmp_path / name).exists()


def test_the_table_of_engines():
    with pytest.raises(OddspikeError, match="Did you mean 'lava'"):
        backend("lavaa")
    assert backend("fast").compile is backend("torch").compile is None


@pytest.fixture(scope="module")
def tiny_data(tiny_scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny") / "data"
    pipeline.simulate(tiny_scene, folder, workers=1)
    return folder


@pytest.mark.parametrize("name", ["snn", "evan"])
def test_a_trained_model_scores_alike_on_every_engine_and_exports(name, tiny_data, tmp_path):
    pipeline.train(tiny_data, tmp_path / "model", name, effort=0.2 if name == "snn" else 0.01)
    recording = read(next((tiny_data / "test").iterdir()))
    fast, *others = (
        pipeline.load(tmp_path / "model", engine).score(recording).score
        for engine in ("fast", "torch", "onnx")
    )
    assert len(set(fast)) > 10
    for scores in others:
        np.testing.assert_allclose(scores, fast, rtol=0, atol=1e-4)
    pipeline.export(tmp_path / "model", tmp_path / "a.onnx")
    onnx.checker.check_model(tmp_path / "a.onnx")

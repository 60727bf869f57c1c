"""Running an snnTorch module on a sample, to learn its structure and to record its spikes."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import snntorch
import torch
from torch import Tensor, nn

from oddspike.deploy.conversion import dynamics, marks
from oddspike.deploy.conversion.float_layers import FloatLayer, any_spike_layer, graded_layer
from oddspike.deploy.conversion.folding import Signal, Unconvertible, naming
from oddspike.deploy.conversion.marks import Mark, Scope, follow, mark_of, set_mark, spike_mark
from oddspike.deploy.conversion.neurons import check_neuron, float_layer, is_graded
from oddspike.deploy.conversion.operations import ReluCall, Tracer
from oddspike.errors import OddspikeError
from oddspike.network import INPUT

_CHECKED_SAMPLES = 8
"""For how many of the batch the input of every neuron is kept, to check the float layers on."""


@dataclass(frozen=True, eq=False)
class Traced:
    """A module as float layers, with what it did on the sample."""

    layers: tuple[FloatLayer, ...]
    outputs: tuple[str, ...]
    inputs: np.ndarray
    """Steps, batch, channels, height and width."""
    spikes: dict[str, np.ndarray]
    """For each of the module's neurons, booleans or graded values with the same five axes."""
    differences: dict[str, str]
    """How the layers that are only approximated differ from the module's."""
    mean_inputs: dict[str, np.ndarray]
    """For each of the module's layers, its input averaged over the steps: batch and shape."""


@dataclass
class _Record:
    """The calls of one layer of neurons."""

    neuron: Any = None
    """None for a plain ReLU."""
    position: tuple[int, int] = (0, 0)
    """Its place among the calls of the last step, for sorting."""
    inputs: list[np.ndarray] = field(default_factory=list)
    spikes: list[np.ndarray] = field(default_factory=list)
    drive: Mark | None = None
    feedback: Mark | None = None
    voltage: Tensor = field(default_factory=Tensor)
    peak: float = 0.0
    stayed_high: bool = False
    """Whether a membrane was still above the threshold at the end of a step."""

    def add(self, x: Tensor, drive: Mark | None, sent: Tensor) -> None:
        shape, self.drive = (-1, *marks.as_shape(x.shape[1:])), drive
        self.inputs.append(x[:_CHECKED_SAMPLES].float().cpu().numpy().reshape(shape).copy())
        self.spikes.append(sent.cpu().numpy().reshape(shape).copy())


@dataclass
class _Run:
    """What a module did on the sample."""

    tracer: Tracer = field(default_factory=Tracer)
    records: dict[str, _Record] = field(default_factory=dict)
    n_calls: int = 0
    """Of snnTorch's neurons, all together."""
    result: Any = None


def trace_module(module: nn.Module, sample: Any) -> Traced:
    """Trace a module that takes one step for each call, or all steps, or repeats one frame."""
    sample = _checked(sample).to(next(module.buffers(), torch.zeros(0)).device)
    try:
        records = _run(module, sample[:1], stepwise=True).records
        n_calls = max((len(record.spikes) for record in records.values()), default=1)
        if n_calls == 1:
            return _assemble(sample, _run(module, sample, stepwise=True))
        if len(sample) == 1:
            repeated = sample.expand(n_calls, *sample.shape[1:])
            return _assemble(repeated, _run(module, sample, stepwise=True, static=True))
        as_step = (
            f"it calls a layer {n_calls} times for one step. Give each layer neurons of its own "
            "or, if it repeats one frame, a sample of one step"
        )
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        as_step = str(error)
    try:
        run = _run(module, sample, stepwise=False)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        raise OddspikeError(
            f"the module takes neither one step of the sample ({as_step}) nor all of it, of shape "
            f"{tuple(sample.shape)} ({error}). Give a sample in the shape that it was trained on."
        ) from error
    return _assemble(sample, run)


def _checked(sample: Any) -> Tensor:
    sample = torch.as_tensor(sample).detach().float()
    if sample.ndim not in (3, 5) or not sample.numel():
        raise OddspikeError(
            f"the sample has shape {tuple(sample.shape)}. Give steps, batch and features, "
            "or steps, batch, channels, height and width."
        )
    if not bool(((sample % 1 == 0) & (sample.abs() < 2**23)).all()):
        raise OddspikeError(
            "the chip takes spikes or whole counts, but the sample holds other values. Train on "
            "event counts or on snntorch.spikegen's spikes."
        )
    return sample


def _run(module: nn.Module, sample: Tensor, stepwise: bool, static: bool = False) -> _Run:
    shape, run = marks.as_shape(sample.shape[2:]), _Run()
    timeless = Mark(lambda scope: Signal.of_spikes(INPUT, shape), frozenset({INPUT}))
    with _observed(module, run), torch.no_grad(), run.tracer:
        if not stepwise:
            run.result = module(set_mark(sample.clone(), replace(timeless, over_time=True)))
        for step, frame in enumerate(sample if stepwise else ()):
            mark = timeless if static else spike_mark(INPUT, shape, step)
            run.result = module(set_mark(frame.clone(), mark))
    return run


@contextmanager
def _observed(module: nn.Module, run: _Run) -> Iterator[None]:
    """Put a module at rest and in evaluation mode, record its calls, and then restore it."""
    with ExitStack() as undo:
        for name, part in module.named_modules():
            undo.enter_context(patch.dict(part.__dict__, training=False))
            undo.enter_context(patch.dict(part._buffers))
            if isinstance(part, snntorch.SpikingNeuron):
                name = {"": "neurons", INPUT: "input_neurons"}.get(name, name)
                with naming(name):
                    check_neuron(part)
                part.reset_mem()
                part.forward = partial(_call_neuron, name, part, run)
            elif type(part) is nn.ReLU:
                part.forward = partial(_call_relu, name, part, run.tracer)  # type: ignore[method-assign]
            elif isinstance(getattr(part, "delay_steps", None), int) and not any(part.children()):
                part.forward = partial(_call_delay, part.delay_steps, deque())
        yield


def _call_delay(steps: int, past: deque[Tensor], x: Tensor) -> Tensor:
    mark = mark_of(x)
    past.append(x.clone())
    delayed = past.popleft() if len(past) > steps else torch.zeros_like(x)
    spikes_of = frozenset({marks.DERIVED} if mark and mark.spikes_of else ())
    return set_mark(delayed, Mark(lambda scope: follow(mark, scope).delayed(steps), spikes_of))


def _call_relu(name: str, relu: nn.ReLU, tracer: Tracer, x: Tensor) -> Tensor:
    result = nn.ReLU.forward(relu, x)
    for key in tracer.relus.keys() & getattr(mark_of(result), "spikes_of", ()):
        tracer.relus[key].name = name or "relu"
    return result


def _call_neuron(name: str, neuron: Any, run: _Run, x: Tensor, *state: Any, **named: Any) -> Any:
    record, tracer = run.records.setdefault(name, _Record(neuron)), run.tracer
    step, run.n_calls = len(record.spikes), run.n_calls + 1
    record.position = len(tracer.relus), run.n_calls
    if x.ndim not in (2, 4):
        raise ValueError(
            f"{name!r} gets the shape {tuple(x.shape)}, not a batch of features or images"
        )
    with naming(name), patch.object(tracer, "paused", True):
        shape = marks.as_shape(x.shape[1:])
        voltage = named.get("mem", state[-1] if state else neuron.mem)
        if step and not (voltage is None or torch.equal(voltage, record.voltage)):
            raise Unconvertible("its membrane is changed between steps. Pass it on as it is")
        result = type(neuron).forward(neuron, x, *state, **named)
        spikes, *states = marks.tensors_in(result)
        record.add(x, mark_of(x), spikes.float() if is_graded(neuron) else spikes != 0)
        record.voltage = neuron.mem.clone()
        peaks = (getattr(neuron, key, x).abs().max().item() for key in ("mem", "syn"))
        record.peak = max(record.peak, *peaks)
        record.stayed_high |= bool((neuron.mem > neuron.threshold).any())
    if hasattr(neuron, "recurrent"):
        before = set_mark(torch.zeros_like(spikes), spike_mark(name, shape, step - 1))
        record.feedback = mark_of(neuron.recurrent(before))
    set_mark(spikes, spike_mark(name, shape, step))
    stays = marks.refusal(f"it uses the membrane of {name!r}, but only spikes leave a neuron")
    for tensor in states:
        set_mark(tensor, Mark(stays, voltage_of=frozenset({name})))
    return result


def _assemble(sample: Tensor, run: _Run) -> Traced:
    if not (run.records or run.tracer.relus):
        raise OddspikeError(
            "the module called none of snnTorch's Leaky or Synaptic neurons, and no ReLU."
        )
    inputs = sample.cpu().numpy().astype(np.int32)
    inputs = inputs.reshape(*inputs.shape[:2], *marks.as_shape(inputs.shape[2:]))
    scope = Scope(len(inputs) - 1, set(), {})
    records = run.records | _relu_records(run.tracer.relus, set(run.records), scope)
    records = dict(sorted(records.items(), key=lambda item: item[1].position))
    for name, record in records.items():
        if len(record.spikes) != len(inputs):
            raise Unconvertible(
                f"it is called {len(record.spikes)} times in {len(inputs)} steps. Give each "
                "layer neurons of its own, and the sample as many steps as the module takes"
            ).at(name)
    spikes = {name: np.stack(record.spikes) for name, record in records.items()}
    scope.binary |= {name for name, sent in spikes.items() if sent.dtype == bool}
    scope.binary |= {INPUT} if np.isin(inputs, (0, 1)).all() else set()
    checked = {name: x[:, :_CHECKED_SAMPLES] for name, x in ({INPUT: inputs} | spikes).items()}
    differences, drives, mean_inputs = {}, {}, {}
    for name, record in records.items():
        with naming(name):
            drives[name], difference = _add_layer(name, record, scope)
        if difference:
            differences[name] = difference
    with naming("the module's output"):
        outputs = _outputs(run.result, scope, records)
    for name, layer in scope.layers.items():
        if name not in checked and name.removesuffix(".unpooled") not in records:
            checked[name] = layer.drive.evaluate(checked) > 1  # the maximum of spikes
    for name, record in records.items():
        layer, given = scope.layers.get(f"{name}.unpooled", scope.layers[name]), record.inputs
        pool = record.drive.max_pool if record.drive else None
        with naming(name):
            current = dynamics.checked_current(layer, drives[name], pool, np.stack(given), checked)
            if name not in differences:
                dynamics.check_spikes(layer, current, checked[name])
        mean_inputs[layer.name] = current.mean(axis=0)
    return Traced(tuple(scope.layers.values()), outputs, inputs, spikes, differences, mean_inputs)


def _relu_records(calls: dict[str, ReluCall], taken: set[str], scope: Scope) -> dict[str, _Record]:
    """Sort the calls into layers and steps, given that every step makes the same calls."""
    n_layers, rest = divmod(len(calls), scope.step + 1)
    if rest:
        raise OddspikeError(
            f"the module calls ReLU {len(calls)} times in {scope.step + 1} steps. Call each ReLU "
            "once in every step."
        )
    names = [call.name for call in calls.values()][:n_layers]
    is_unique = [[*names, *taken, INPUT].count(name) == 1 for name in names]
    names = [name if is_unique[i] else f"{name}.{i}" for i, name in enumerate(names)]
    records = {name: _Record() for name in names}
    for i, (key, call) in enumerate(calls.items()):
        step, name = i // n_layers, names[i % n_layers]
        records[name].add(call.input, call.drive, call.input.float().relu())
        records[name].position = i + 1, 0
        scope.relus[key] = spike_mark(name, marks.as_shape(call.input.shape[1:]), step)
    return records


def _add_layer(name: str, record: _Record, scope: Scope) -> tuple[Signal, str | None]:
    """Gives the input that the module passes to the neurons, and how they are approximated."""
    pool, is_binary = record.drive and record.drive.max_pool, name in scope.binary
    drive = given = follow(record.drive and replace(record.drive, max_pool=None), scope)
    if not pool:
        drive = given = drive.reshaped(marks.as_shape(record.spikes[0].shape[1:]))
    elif not is_binary:
        raise Unconvertible("the chip cannot take the maximum of graded values. Use AvgPool2d")
    if record.feedback:
        if pool:
            raise Unconvertible("max pooling must come after recurrent neurons, not before them")
        drive = drive + follow(record.feedback, scope)
    if any(path.delay < 0 for _, path in drive.paths):
        raise Unconvertible("it uses spikes from a later step, which the chip does not have yet")
    layer, difference = graded_layer(name, drive), None
    if record.neuron is not None:
        own_name = f"{name}.unpooled" if pool else name
        layer, difference = float_layer(own_name, record.neuron, drive, record.stayed_high)
    peak = record.peak if is_binary else float(np.max(record.spikes))
    scope.layers[layer.name] = replace(layer, peak=peak)
    if not pool:
        return given, difference
    pooled = Signal.of_spikes(layer.name, drive.shape).convolved(pool)
    scope.layers[name] = any_spike_layer(name, pooled)
    return given, (
        "it pools spikes, because the chip cannot take the maximum of currents (MaxPool2d after "
        "the neurons, or AvgPool2d, is exact)"
    )


def _outputs(result: Any, scope: Scope, records: dict[str, _Record]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    membranes: set[str] = set()
    for mark in filter(None, map(mark_of, marks.tensors_in(result))):
        layers = {
            name
            for key in mark.spikes_of
            for name in (scope.relus[key].spikes_of if key in scope.relus else {key})
        }
        if marks.DERIVED in layers:
            spikes = follow(mark, scope).plain_spikes()
            layers = {spikes.source} if spikes and not spikes.delay else set()
        if not (layers or mark.voltage_of):
            raise Unconvertible(
                "it is computed from spikes, but only spikes leave the chip. End with a layer of "
                "neurons, or return the spikes and do the rest on the host"
            )
        names |= {name: None for name in scope.layers if name in layers}
        membranes |= mark.voltage_of
    if not names:
        raise Unconvertible("it holds no spikes, and only spikes leave the chip. Return them")
    used = {p.source for a in scope.layers.values() for _, p in a.drive.paths if p.source != a.name}
    for name in (name for name in records if name not in used):
        if reason := _read_by_membrane(records[name], name in names, name in membranes):
            raise Unconvertible(
                f"{name!r} is read by its membrane, as {reason}, but only spikes leave the chip. "
                "Train it to answer in spikes and return those alone, or return the spikes of the "
                "layer before it and do the rest on the host"
            )
    return tuple(names)


def _read_by_membrane(record: _Record, spikes_returned: bool, membrane_returned: bool) -> str:
    """The sign, if there is one, that a last layer's answer is not in its spikes."""
    if membrane_returned and not spikes_returned:
        return "its spikes go nowhere"
    if record.spikes[0].dtype != bool or not spikes_returned:
        return ""
    never_resets = record.neuron.reset_mechanism == "none"
    if record.peak and not np.any(record.spikes) and (membrane_returned or never_resets):
        return "it never fires on the sample"
    return "it never resets" if membrane_returned and never_resets else ""

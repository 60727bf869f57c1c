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

from oddspike.deploy.conversion import marks
from oddspike.deploy.conversion.folding import Signal, Unconvertible, naming
from oddspike.deploy.conversion.marks import Mark, Scope, follow, mark_of, set_mark, spike_mark
from oddspike.deploy.conversion.neurons import check_neuron, float_layer
from oddspike.deploy.conversion.operations import Tracer
from oddspike.deploy.conversion.quantise import FloatLayer, any_spike_layer
from oddspike.errors import OddspikeError
from oddspike.network import INPUT


@dataclass(frozen=True, eq=False)
class Traced:
    """A module as float layers, with what it did on the sample."""

    layers: tuple[FloatLayer, ...]
    outputs: tuple[str, ...]
    inputs: np.ndarray
    """Steps, batch, channels, height and width."""
    spikes: dict[str, np.ndarray]
    """For each of the module's neurons, booleans with the same five axes."""
    differences: dict[str, str]
    """How the layers that are only approximated differ from the module's."""


@dataclass
class _Record:
    """The calls of one layer of neurons."""

    spikes: list[np.ndarray] = field(default_factory=list)
    drive: Mark | None = None
    feedback: Mark | None = None
    voltage: Tensor = field(default_factory=Tensor)
    peak: float = 0.0
    stayed_high: bool = False
    """Whether a membrane was still above the threshold at the end of a step."""


def trace_module(module: nn.Module, sample: Any) -> Traced:
    """Trace a module that takes one step for each call, or all steps, or repeats one frame."""
    sample = _checked(sample).to(next(module.buffers(), torch.zeros(0)).device)
    try:
        records, _ = _run(module, sample[:1], stepwise=True)
        n_calls = max((len(record.spikes) for record in records.values()), default=1)
        if n_calls == 1:
            return _assemble(module, sample, *_run(module, sample, stepwise=True))
        if len(sample) == 1:
            repeated = sample.expand(n_calls, *sample.shape[1:])
            return _assemble(module, repeated, *_run(module, sample, stepwise=True, static=True))
        as_step = (
            f"it calls a layer {n_calls} times for one step. Give each layer neurons of its own "
            "or, if it repeats one frame, a sample of one step"
        )
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        as_step = str(error)
    try:
        records, result = _run(module, sample, stepwise=False)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        raise OddspikeError(
            f"the module takes neither one step of the sample ({as_step}) nor all of it, of shape "
            f"{tuple(sample.shape)} ({error}). Give a sample in the shape that it was trained on."
        ) from error
    return _assemble(module, sample, records, result)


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


def _run(
    module: nn.Module, sample: Tensor, stepwise: bool, static: bool = False
) -> tuple[dict[str, _Record], Any]:
    records: dict[str, _Record] = {}
    shape, tracer = marks.as_shape(sample.shape[2:]), Tracer()
    timeless = Mark(lambda scope: Signal.of_spikes(INPUT, shape), frozenset({INPUT}))
    with _observed(module, tracer, records), torch.no_grad(), tracer:
        if not stepwise:
            return records, module(set_mark(sample.clone(), replace(timeless, over_time=True)))
        for step, frame in enumerate(sample):
            mark = timeless if static else spike_mark(INPUT, shape, step)
            result = module(set_mark(frame.clone(), mark))
    return records, result


@contextmanager
def _observed(module: nn.Module, tracer: Tracer, records: dict[str, _Record]) -> Iterator[None]:
    """Put a module at rest and in evaluation mode, listen to it, and then leave it as it was."""
    with ExitStack() as undo:
        for name, part in module.named_modules():
            undo.enter_context(patch.dict(part.__dict__, training=False))
            undo.enter_context(patch.dict(part._buffers))
            if isinstance(part, snntorch.SpikingNeuron):
                name = {"": "neurons", INPUT: "input_neurons"}.get(name, name)
                with naming(name):
                    check_neuron(part)
                part.reset_mem()
                part.forward = partial(_call_neuron, name, part, tracer, records)
            elif isinstance(getattr(part, "delay_steps", None), int) and not any(part.children()):
                part.forward = partial(_call_delay, part.delay_steps, deque())
        yield


def _call_delay(steps: int, past: deque[Tensor], x: Tensor) -> Tensor:
    mark = mark_of(x)
    past.append(x.clone())
    delayed = past.popleft() if len(past) > steps else torch.zeros_like(x)
    spikes_of = frozenset({marks.DERIVED} if mark and mark.spikes_of else ())
    return set_mark(delayed, Mark(lambda scope: follow(mark, scope).delayed(steps), spikes_of))


def _call_neuron(
    name: str,
    neuron: Any,
    tracer: Tracer,
    records: dict[str, _Record],
    x: Tensor,
    *state: Any,
    **named: Any,
) -> Any:
    record = records.setdefault(name, _Record())
    step = len(record.spikes)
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
        record.spikes.append((spikes != 0).reshape(len(x), *shape).cpu().numpy())
        record.drive, record.voltage = mark_of(x), neuron.mem.clone()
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


def _assemble(
    module: nn.Module, sample: Tensor, records: dict[str, _Record], result: Any
) -> Traced:
    if not records:
        raise OddspikeError("the module called none of snnTorch's Leaky or Synaptic neurons.")
    inputs = sample.cpu().numpy().astype(np.int32)
    inputs = inputs.reshape(*inputs.shape[:2], *marks.as_shape(inputs.shape[2:]))
    binary = {*records, INPUT} if np.isin(inputs, (0, 1)).all() else set(records)
    scope, differences = Scope(len(inputs) - 1, binary, {}), {}
    for name, record in records.items():
        neuron = module.get_submodule({"neurons": "", "input_neurons": INPUT}.get(name, name))
        with naming(name):
            if len(record.spikes) != len(inputs):
                raise Unconvertible(
                    f"it is called {len(record.spikes)} times in {len(inputs)} steps. Give each "
                    "layer neurons of its own, and the sample as many steps as the module takes"
                )
            if difference := _add_layer(name, neuron, record, scope):
                differences[name] = difference
    spikes = {name: np.stack(record.spikes) for name, record in records.items()}
    with naming("the module's output"):
        outputs = _outputs(result, scope)
    return Traced(tuple(scope.layers.values()), outputs, inputs, spikes, differences)


def _add_layer(name: str, neuron: Any, record: _Record, scope: Scope) -> str | None:
    pool = record.drive and record.drive.max_pool
    drive = follow(record.drive and replace(record.drive, max_pool=None), scope)
    if not pool:
        drive = drive.reshaped(marks.as_shape(record.spikes[0].shape[1:]))
    if record.feedback:
        if pool:
            raise Unconvertible("max pooling must come after recurrent neurons, not before them")
        drive = drive + follow(record.feedback, scope)
    if any(path.delay < 0 for _, path in drive.paths):
        raise Unconvertible("it uses spikes from a later step, which the chip does not have yet")
    own_name = f"{name}.unpooled" if pool else name
    layer, difference = float_layer(own_name, neuron, drive, record.stayed_high)
    scope.layers[layer.name] = replace(layer, peak=record.peak)
    if not pool:
        return difference
    pooled = Signal.of_spikes(layer.name, drive.shape).convolved(pool)
    scope.layers[name] = any_spike_layer(name, pooled)
    return (
        "it pools spikes, because the chip cannot take the maximum of currents (MaxPool2d after "
        "the neurons, or AvgPool2d, is exact)"
    )


def _outputs(result: Any, scope: Scope) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for mark in filter(None, map(mark_of, marks.tensors_in(result))):
        layers = mark.spikes_of
        if marks.DERIVED in layers:
            spikes = follow(mark, scope).plain_spikes()
            layers = frozenset({spikes.source} if spikes and not spikes.delay else ())
        if not (layers or mark.voltage_of):
            raise Unconvertible(
                "it is computed from spikes, but only spikes leave the chip. End with a layer of "
                "neurons, or return the spikes and do the rest on the host"
            )
        names |= {name: None for name in scope.layers if name in layers}
    if not names:
        raise Unconvertible("it holds no spikes, and only spikes leave the chip. Return them")
    return tuple(names)

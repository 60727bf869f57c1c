"""The one training loop: seeded, resumable, stopped early, and on a GPU where there is one."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from oddspike.errors import OddspikeError
from oddspike.files import atomic
from oddspike.model import FitOptions
from oddspike.progress import progress

N_CHECKS = 8
"""How often in a run the model is validated and a checkpoint is written."""
PATIENCE = 4
"""Training stops after this many checks without a better validation loss."""
_MIN_STEPS_BETWEEN_CHECKS = 10
_WARM_UP_SHARE, _COOL_DOWN_SHARE = 0.04, 0.5

Batch = Sequence[Tensor]
Loss = Callable[..., Tensor]
"""Takes the tensors of a batch as its arguments, and gives a scalar."""


@dataclass(frozen=True)
class Objective:
    """A loss, and the parameters that optimise it. A GAN has two."""

    parameters: Iterable[nn.Parameter]
    loss: Loss
    learning_rate: float = 2e-3
    """The peak: the rate rises at the start of a run, and falls over its second half."""
    momentum: float = 0.9
    sgd: bool = False
    """Plain gradient descent with momentum, in place of Adam."""
    max_gradient_norm: float | None = None

    def optimiser(self) -> torch.optim.Optimizer:
        if self.sgd:
            return torch.optim.SGD(self.parameters, self.learning_rate, self.momentum, fused=True)
        betas = (self.momentum, 0.99)
        return torch.optim.Adam(self.parameters, self.learning_rate, betas, fused=True)


@dataclass
class History:
    """How far a run has come."""

    steps: int = 0
    validation_losses: list[float] = field(default_factory=list)

    @property
    def checks_since_best(self) -> int:
        losses = self.validation_losses
        return len(losses) - 1 - int(np.argmin(losses)) if losses else 0


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fix torch's random numbers for a block, such as one that builds a module, and no longer."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def scaled_steps(steps: int, options: FitOptions) -> int:
    """A model's default number of steps, at the effort asked for."""
    if not 0 < options.effort < math.inf:
        raise OddspikeError(f"the effort must be a number above 0, not {options.effort}.")
    return math.ceil(steps * options.effort)


def train(
    module: nn.Module,
    objectives: Sequence[Objective],
    draw: Callable[[np.random.Generator], Batch],
    *,
    steps: int,
    options: FitOptions,
    label: str,
    held_out: Sequence[Batch] = (),
    validation_loss: Loss | None = None,
) -> History:
    """Train ``module``, which holds every parameter, and leave it on the CPU in eval mode.

    Each step draws one batch, and optimises each objective in turn. ``steps`` is scaled by
    ``options.effort``. The weights that are kept are those with the lowest ``validation_loss``
    (by default the last objective's) on the ``held_out`` batches, or without any, the last.
    A step's random numbers depend only on the seed and its number, so that a resumed run ends
    exactly as an unbroken one. ``label`` names the progress bar and the checkpoint.
    """
    steps = scaled_steps(steps, options)
    interval = max(math.ceil(steps / N_CHECKS), _MIN_STEPS_BETWEEN_CHECKS)
    with seeded(options.seed), progress(None, label, steps, "step") as bar:
        run = _Run(module, objectives, label)
        checkpoint, history = None, run.history
        if options.checkpoints is not None:
            sample = [*draw(np.random.default_rng(options.seed)), *(t for b in held_out for t in b)]
            checkpoint = options.checkpoints / f"{label}-{run.identity(steps, sample)}.safetensors"
            history = run.resume(checkpoint)
        bar.update(history.steps)
        while history.steps < steps and history.checks_since_best < PATIENCE:
            rng = np.random.default_rng([options.seed, history.steps])
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            if run.device.type == "cuda":
                torch.cuda.manual_seed(torch.initial_seed())
            run.step(draw(rng), _rate_share(history.steps, steps))
            bar.update()
            if history.steps % interval == 0 or history.steps == steps:
                run.check(held_out, validation_loss or objectives[-1].loss)
                if checkpoint is not None:
                    run.save(checkpoint)
    module.load_state_dict(run.best)
    module.zero_grad()
    module.cpu().eval()
    return history


def saved_cpu_s(checkpoint: Path) -> float:
    """The CPU time of the steps that resuming from a checkpoint spares."""
    with _opened(checkpoint) as file:
        return float(file.metadata()["cpu_s"])


@contextmanager
def _opened(checkpoint: Path) -> Iterator[Any]:
    try:
        with safe_open(checkpoint, "pt") as file:
            yield file
    except (SafetensorError, KeyError) as error:
        raise OddspikeError(
            f"{checkpoint} is damaged ({error}). Delete it to start anew."
        ) from error


def _rate_share(step: int, steps: int) -> float:
    rising, falling = (step + 1) / _WARM_UP_SHARE, (steps - step) / _COOL_DOWN_SHARE
    return min(rising / steps, falling / steps, 1.0)


class _Run:
    """All that changes during training."""

    def __init__(self, module: nn.Module, objectives: Sequence[Objective], label: str) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.module, self.label = module.to(self.device).train(), label
        self.objectives = objectives
        self.optimisers = [objective.optimiser() for objective in objectives]
        self.history = History()
        self.best: dict[str, Tensor] = {}
        self._began_cpu_s = time.process_time()

    def step(self, batch: Batch, rate_share: float) -> None:
        batch = [tensor.to(self.device) for tensor in batch]
        for objective, optimiser in zip(self.objectives, self.optimisers, strict=True):
            (group,) = optimiser.param_groups
            group["lr"] = objective.learning_rate * rate_share
            loss = objective.loss(*batch)
            self._require(math.isfinite(loss.item()))
            optimiser.zero_grad()
            loss.backward(inputs=[p for p in group["params"] if p.requires_grad])
            if objective.max_gradient_norm is not None:
                nn.utils.clip_grad_norm_(group["params"], objective.max_gradient_norm)
            optimiser.step()
        self.history.steps += 1

    @torch.no_grad()
    def check(self, held_out: Sequence[Batch], loss: Loss) -> None:
        """Validate, and remember the weights if they are the best so far."""
        self._require(all(bool(p.isfinite().all()) for p in self.module.parameters()))
        if held_out:
            self.module.eval()
            losses = [loss(*(t.to(self.device) for t in batch)).item() for batch in held_out]
            self.module.train()
            self._require(bool(np.isfinite(losses).all()))
            self.history.validation_losses.append(float(np.mean(losses)))
        if self.history.checks_since_best == 0:
            self.best = {name: value.clone() for name, value in self.module.state_dict().items()}

    def identity(self, steps: int, sample: Batch) -> str:
        """Tells runs apart, so that none resumes from another's data, settings or seed."""
        recipe = [(o.learning_rate, o.momentum, o.sgd) for o in self.objectives]
        digest = hashlib.sha256(repr((steps, recipe)).encode())
        for tensor in [*self.module.state_dict().values(), *sample]:
            digest.update(tensor.float().numpy(force=True).tobytes())
        return digest.hexdigest()[:16]

    def save(self, path: Path) -> None:
        groups = {"now": self.module.state_dict(), "best": self.best}
        for i, optimiser in enumerate(self.optimisers):
            groups |= {f"{i}/{j}": state for j, state in optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}:{name}": value.clone(memory_format=torch.contiguous_format)
            for group, values in groups.items()
            for name, value in values.items()
        }
        with atomic(path) as draft:
            cpu_s = time.process_time() - self._began_cpu_s
            metadata = {"history": json.dumps(asdict(self.history)), "cpu_s": str(cpu_s)}
            safetensors.torch.save_file(tensors, draft, metadata)

    def resume(self, path: Path) -> History:
        if not path.exists():
            return self.history
        groups: dict[str, dict[str, Tensor]] = {}
        with _opened(path) as file:
            self.history = History(**json.loads(file.metadata()["history"]))
            self._began_cpu_s -= float(file.metadata()["cpu_s"])
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, name = key.split(":", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        self.module.load_state_dict(groups["now"])
        self.best = groups["best"]
        for i, optimiser in enumerate(self.optimisers):
            for j, parameter in enumerate(optimiser.param_groups[0]["params"]):
                for name, value in groups.get(f"{i}/{j}", {}).items():
                    # Fused optimisers need their state laid out in memory as its parameter is.
                    like = torch.empty_like(parameter).copy_(value) if name != "step" else value
                    optimiser.state[parameter][name] = like.to(self.device)
        return self.history

    def _require(self, finite: bool) -> None:
        if not finite:
            raise OddspikeError(
                f"the training of {self.label} diverged at step {self.history.steps}, so no model "
                "was saved. Try another seed, or a lower learning rate."
            )

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from oddspike.errors import OddspikeError
from oddspike.model import FitOptions
from oddspike.models.training.loop import PATIENCE, Objective, saved_cpu_s, seeded, train


class Interrupted(Exception):
    pass


def fit(options, stop_at=None, held_out=(), slope=3.0, dropout=0.1, **recipe):
    """Learn y = slope * x. Gives the module, its history and the number of batches drawn."""
    with seeded(options.seed):
        module = nn.Sequential(nn.Conv2d(2, 8, 3), nn.Dropout(dropout), nn.Conv2d(8, 1, 1))
    module.to(memory_format=torch.channels_last)
    drawn = []

    def draw(rng):
        drawn.append(1)
        if len(drawn) == stop_at:
            raise Interrupted
        x = torch.from_numpy(rng.normal(size=(16, 2, 3, 3)).astype(np.float32))
        return x, slope * x[:, :1, :1, :1]

    objective = Objective(
        module.parameters(),
        lambda x, y: (module(x) - y).square().mean(),
        **{"learning_rate": 0.03} | recipe,
    )
    history = train(
        module, [objective], draw, steps=80, options=options, label="toy", held_out=held_out
    )
    return module, history, len(drawn)


def weights(module):
    return torch.cat([p.flatten() for p in module.parameters()])


def test_it_learns_and_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    module, history, _ = fit(FitOptions(), dropout=0)
    assert module(torch.ones(1, 2, 3, 3)).item() == pytest.approx(3, rel=0.1)
    assert history.steps == 80 and not module.training
    assert torch.equal(before, torch.get_rng_state())


def test_the_seed_fixes_the_result():
    first, again, other = (weights(fit(FitOptions(seed, 0.2))[0]) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("sgd", [False, True])
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, sgd):
    options = FitOptions(checkpoints=tmp_path)
    with pytest.raises(Interrupted):
        fit(options, stop_at=45, sgd=sgd)
    resumed, _, n_drawn = fit(options, sgd=sgd)
    assert n_drawn == 41
    assert torch.equal(weights(resumed), weights(fit(FitOptions(), sgd=sgd)[0]))


def test_a_checkpoint_adds_up_the_time_of_every_sitting(tmp_path, monkeypatch):
    options = FitOptions(checkpoints=tmp_path)
    for _ in range(2):  # each sitting starts at 0 s, and reaches one checkpoint at 7 s
        monkeypatch.setattr(time, "process_time", partial(next, iter([0, 7])))
        with pytest.raises(Interrupted):
            fit(options, stop_at=15)
    assert [saved_cpu_s(path) for path in tmp_path.iterdir()] == [14]


def test_a_checkpoint_of_other_data_or_effort_is_not_used(tmp_path):
    options = FitOptions(effort=0.25, checkpoints=tmp_path)
    fit(options)
    assert fit(options)[2] == 1
    assert fit(options, slope=2.0)[2] == 21
    assert fit(replace(options, effort=0.5))[2] == 41


def test_a_damaged_checkpoint_is_named(tmp_path):
    options = FitOptions(effort=0.1, checkpoints=tmp_path)
    fit(options)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(OddspikeError, match=path.name):
        fit(options)


def test_early_stopping_keeps_the_best_weights():
    x = torch.ones(1, 2, 3, 3)
    module, history, _ = fit(FitOptions(), held_out=[(x, torch.tensor(-3.0))], learning_rate=2e-3)
    assert history.steps == 10 * (np.argmin(history.validation_losses) + 1 + PATIENCE) < 80
    assert (module(x).item() + 3) ** 2 == pytest.approx(min(history.validation_losses))


def test_divergence_is_an_error_and_leaves_no_checkpoint(tmp_path):
    with pytest.raises(OddspikeError, match="diverged"):
        fit(FitOptions(checkpoints=tmp_path), learning_rate=1e6, sgd=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("effort", [0, -1, float("nan"), float("inf")])
def test_a_meaningless_effort_is_refused(effort):
    with pytest.raises(OddspikeError, match="effort"):
        fit(FitOptions(effort=effort))

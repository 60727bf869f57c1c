import pytest
import snntorch
import torch

from oddspike.models.spiking.fused import fused_lif


@pytest.mark.parametrize("beta", [0.0, 0.5, 0.9])
@pytest.mark.parametrize("shape", [(1, 4), (12, 2, 3, 25, 7)])
def test_equals_stepping_snntorch_in_spikes_and_gradients(beta, shape):
    torch.manual_seed(0)
    current = (torch.randn(shape) + 0.4).requires_grad_()
    upstream = torch.randn(shape)
    neuron = snntorch.Leaky(beta, threshold=0.75, reset_mechanism="zero", init_hidden=True)
    stepped = torch.stack([neuron(step) for step in current])
    fused = fused_lif(current, beta, 0.75)
    assert 0 < stepped.mean() < 1
    assert torch.equal(fused, stepped)
    torch.testing.assert_close(
        torch.autograd.grad(fused, current, upstream)[0],
        torch.autograd.grad(stepped, current, upstream)[0],
    )

import pytest
import torch

from labapp_recon.training.muon import Muon


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_it_moves_as_torchs_own_does(shape):
    start, *gradients = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    ours, theirs = start.clone(), start.clone()
    settings = {"weight_decay": 0.05, "momentum": 0.9, "adjust_lr_fn": "match_rms_adamw"}
    for matrix, optimiser in ((ours, Muon([ours])), (theirs, torch.optim.Muon([theirs], **settings))):
        optimiser.param_groups[0]["lr"] = 0.1
        for matrix.grad in gradients:
            optimiser.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()

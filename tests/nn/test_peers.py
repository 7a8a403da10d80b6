"""Every layer, loss and optimizer against the stored results of MindSpore or PyTorch."""

import re

import numpy as np
import pytest
from nn import peer_cases

import msnb as ms
from msnb import nn


@pytest.fixture(scope="module")
def peers():
    with np.load(peer_cases.STORED) as file:
        return peer_cases.by_case(file)


@pytest.mark.parametrize("case", peer_cases.CASES, ids=lambda case: case.name)
def test_agrees_with_the_peer(case, peers, mode):
    assert peer_cases.differences(peer_cases.run(case, ms), peers[case.name]) == []


def test_every_layer_loss_and_optimizer_has_a_case():
    used = set(re.findall(r"\w+", " ".join(case.name for case in peer_cases.CASES)))
    families = """activations attention convolutions embeddings layers losses normalization pooling
    recurrent""".split()
    layers = {name for family in families for name in getattr(nn, family).__all__}
    optimizers = {
        name for name in nn.optim.__all__ if nn.Optimizer in getattr(getattr(nn, name), "__mro__", ())
    }
    assert (layers | optimizers) - used == {"get_activation", "LossBase", "Optimizer"}

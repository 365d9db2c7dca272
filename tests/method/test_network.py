import math

import pytest
import torch

from dabo._models.dapfn.history import History
from dabo._models.dapfn.network import TrialBlock, modulation
from dabo._posterior.forecaster import network_at

TIMES = torch.arange(1, 11) / 10


def inputs():
    generator = torch.Generator().manual_seed(0)
    configs = torch.rand(1, 20, 5, generator=generator) - 0.5
    values = configs[:, :12, :1].square() + torch.rand(1, 12, 10, generator=generator) / 9 - TIMES
    return configs, values, torch.randint(1, 10, (1, 12), generator=generator)


@torch.no_grad()
def states(configs, values, lengths):
    history = History.observe(configs, values, lengths, TIMES)
    return network_at(None)(history).state


def test_modulation_is_one_plus_gamma_times_the_decayed_distance():
    gain = modulation(torch.tensor([[[0.0, 0.0], [3.0, 4.0]]]), started=1, gamma=0.5)
    assert gain.flatten().tolist() == pytest.approx([1.5, 1 + 0.5 * math.exp(-5)], abs=1e-3)


@torch.no_grad()
def test_the_gain_multiplies_the_attention_logits():
    torch.manual_seed(0)
    block, state, gain = TrialBlock(8, heads=1), torch.randn(1, 5, 8), 1 + torch.rand(1, 5, 3)
    normed = block.attention_norm(state[0])
    key, value = block.key_value(normed[:3]).chunk(2, -1)
    weights = (block.query(normed) @ key.T / math.sqrt(8) * gain[0]).softmax(-1)
    mixed = state[0] + block.mix(weights @ value)
    assert torch.allclose(block(state, 3, gain, None)[0], mixed + block.feed(mixed), atol=1e-5)


def test_unobserved_values_do_not_leak_into_the_state():
    configs, values, lengths = inputs()
    spoiled = values.masked_fill(torch.arange(10) >= lengths[..., None], -1e6)
    assert torch.equal(states(configs, values, lengths), states(configs, spoiled, lengths))


def test_candidates_do_not_affect_other_trials():
    configs, values, lengths = inputs()
    fewer = states(configs[:, :14], values, lengths)
    assert torch.allclose(states(configs, values, lengths)[:, :14], fewer, atol=2e-3)


def test_the_order_of_columns_and_unused_ones_do_not_matter():
    configs, values, lengths = inputs()
    shuffled = torch.cat([torch.zeros(1, 20, 3), configs.flip(-1)], -1)
    expected = states(configs, values, lengths)
    assert torch.allclose(states(shuffled, values, lengths), expected, atol=2e-3)

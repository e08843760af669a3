import copy
import math

import pytest
import torch
from torch import nn

from yolov4_edu import InputError, build
from yolov4_edu.tricks.initialisation import SCHEMES, initialise

LIBRARY = {
    "pytorch": lambda conv: conv.reset_parameters(),
    "xavier": lambda conv: nn.init.xavier_uniform_(conv.weight),
    "he": lambda conv: nn.init.kaiming_normal_(conv.weight, nonlinearity="relu"),
    "darknet": lambda conv: nn.init.uniform_(conv.weight, -math.sqrt(2 / (3 * 3 * 8)), math.sqrt(2 / (3 * 3 * 8))),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_draws_what_torch_draws_from_the_same_seed(scheme):
    ours, theirs = (nn.Conv2d(16, 40, 3, groups=2, bias=False) for _ in range(2))
    initialise(ours, scheme, seed=3)
    torch.manual_seed(3)
    LIBRARY[scheme](theirs)
    torch.testing.assert_close(ours.weight, theirs.weight)


@pytest.mark.parametrize("name", ["yolov4-nano", "yolov4-tiny"])
def test_changes_every_kernel_in_place_and_nothing_else(name):
    model = build(name, 3)
    before, parameters, state = copy.deepcopy(model.state_dict()), list(model.parameters()), torch.get_rng_state()
    initialise(model, "darknet")
    for key, tensor in model.state_dict().items():
        assert torch.equal(tensor, before[key]) == (tensor.ndim != 4), key
    assert all(now is then for now, then in zip(model.parameters(), parameters, strict=True))
    assert torch.equal(state, torch.get_rng_state())


def test_only_the_seed_decides():
    one, same, other = (nn.Sequential(nn.Conv2d(4, 4, 3), nn.Conv2d(4, 4, 3)) for _ in range(3))
    same.to(memory_format=torch.channels_last)
    for model, seed in ((one, 1), (same, 1), (other, 2)):
        initialise(model, "he", seed)
    assert torch.equal(one[1].weight, same[1].weight)
    assert not torch.equal(one[1].weight, other[1].weight) and not torch.equal(one[0].weight, one[1].weight)


def test_an_unknown_scheme_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"'kaiming'.*pytorch, xavier, he, darknet"):
        initialise(nn.Conv2d(1, 1, 1), "kaiming")

import math

import pytest
import torch
from torch import nn

from yolov4_edu import InputError, build
from yolov4_edu.network import TINY, YOLOV4, Conv, as_scaled, decode, with_anchors
from yolov4_edu.network.activations import Mish


@pytest.mark.parametrize(("name", "parameters", "convs"), [("yolov4", 64_363_101, 110), ("yolov4-tiny", 6_056_606, 21)])
def test_darknets_counts(name, parameters, convs):
    with torch.device("meta"):
        model = build(name)
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    assert len(set(model.convolutions())) == sum(isinstance(module, Conv) for module in model.modules()) == convs


@pytest.mark.parametrize(("name", "strides"), [("yolov4-nano", (8, 16, 32)), ("yolov4-tiny", (32, 16))])
@pytest.mark.parametrize(("classes", "height", "width"), [(1, 32, 32), (7, 64, 160)])
def test_any_classes_and_size(name, strides, classes, height, width):
    model, images = build(name, classes).eval(), torch.rand(2, 3, height, width)
    heads = model(images)
    assert [head.shape for head in heads] == [(2, 3 * (5 + classes), height // s, width // s) for s in strides]
    torch.testing.assert_close([head[1:] for head in heads], model(images[1:]))


def test_bad_input_is_refused_at_the_door():
    with pytest.raises(InputError, match=r"400 .*384 and 416"):
        build("yolov4-nano")(torch.zeros(1, 3, 416, 400))
    with pytest.raises(ValueError, match=r"\(B, 3, H, W\)"):
        build("yolov4-nano")(torch.zeros(3, 32, 32))


def test_the_prior_leaves_the_boxes_alone():
    bias = build("yolov4-nano", 4).head3.predict.conv.bias.view(3, 9)
    assert not bias[:, :4].any()
    torch.testing.assert_close(bias[:, 4:].sigmoid(), torch.tensor([0.005, 0.2, 0.2, 0.2, 0.2]).expand(3, 5))


def test_mish_is_pytorchs():
    x = torch.cat([torch.linspace(-30, 30, 6001), torch.tensor([-1e30, -200, 200, 1e30])]).requires_grad_()
    exact = x.detach().double().requires_grad_()
    ours, theirs = Mish()(x), nn.Mish()(exact)
    (ours.sum() + theirs.sum()).backward()
    torch.testing.assert_close(ours, theirs.float(), atol=1e-7, rtol=1e-6)
    torch.testing.assert_close(x.grad, exact.grad.float(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("decoding", "box"),
    [
        (YOLOV4, [(2 + 1.1 * 0.75 - 0.05) * 16, (1 + 0.5) * 16, 76 * 3, 55]),
        (as_scaled(YOLOV4), [(2 + 2 * 0.75 - 0.5) * 16, (1 + 0.5) * 16, 76 * 1.5**2, 55]),
    ],
)
def test_one_slot_by_hand(decoding, box):
    heads = [torch.zeros(1, 18, 32 // stride, 64 // stride) for stride in (8, 16, 32)]
    heads[1][0, [6, 8], 1, 2] = math.log(3)  # tx and tw of the second anchor in row 1, column 2; σ(ln 3) = 0.75
    row = 3 * 4 * 8 + (1 * 4 + 2) * 3 + 1
    torch.testing.assert_close(decode(heads, decoding)[0, row], torch.tensor([*box, 0.5, 0.5]))


def test_new_anchors_go_to_the_right_heads():
    decoding = with_anchors(TINY, [(6, 6), (1, 1), (5, 5), (2, 2), (4, 4), (3, 3)])
    assert {scale.stride: decoding.anchor_sizes(scale)[:, 0].tolist() for scale in decoding.scales} == {
        16: [1, 2, 3],
        32: [4, 5, 6],
    }

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference
from yolov4_edu import InputError
from yolov4_edu.boxes import ciou, cxcywh_to_xyxy, diou, giou, iou, shape_iou, xyxy_to_cxcywh
from yolov4_edu.sizes import input_size

MEASURES = [iou, giou, diou, ciou]
box = st.tuples(st.integers(0, 30), st.integers(0, 30), st.integers(1, 30), st.integers(1, 30)).map(
    lambda b: torch.tensor([b[0], b[1], b[0] + b[2], b[1] + b[3]], dtype=torch.float64)
)


@pytest.mark.parametrize(
    ("key", "measure"),
    [("iou", iou), ("giou", giou), ("diou", diou), ("ciou", ciou), ("diou_darknet", lambda a, b: diou(a, b, 0.6))],
)
def test_matches_darknet(key, measure):
    pairs = np.load(reference("boxes.npz"))
    got = measure(*(cxcywh_to_xyxy(torch.from_numpy(pairs[side])) for side in "ab")).numpy()
    sound = ~pairs["degenerate"]
    np.testing.assert_allclose(got[sound], pairs[key][sound], atol=1e-5)
    assert np.isfinite(got).all()


@given(box, box)
def test_iou_counts_pixels(a, b):
    masks = np.zeros((2, 60, 60), bool)
    for mask, (x0, y0, x1, y1) in zip(masks, (a.int(), b.int()), strict=True):
        mask[y0:y1, x0:x1] = True
    assert iou(a, b).item() == pytest.approx(masks.all(0).sum() / masks.any(0).sum())


@given(box, box, st.sampled_from(MEASURES), st.floats(1e-3, 1e3))
def test_symmetric_and_free_of_scale_and_place(a, b, measure, factor):
    value = measure(a, b).item()
    assert measure(b, a).item() == pytest.approx(value, abs=1e-9)
    assert measure(a * factor + 5, b * factor + 5).item() == pytest.approx(value, abs=1e-6)
    assert value <= iou(a, b) + 1e-12


@given(box, box)
def test_shape_iou_is_iou_with_shared_centres(a, b):
    sizes = [xyxy_to_cxcywh(one)[None, 2:] for one in (a, b)]
    centred = [torch.cat([-size / 2, size / 2], 1) for size in sizes]
    assert shape_iou(*sizes).item() == pytest.approx(iou(*centred).item())
    assert torch.equal(cxcywh_to_xyxy(xyxy_to_cxcywh(a)), a)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("corners", [(0, 0, 512, 512), (4, 4, 4, 4), (4, 4, 4, 8)])
def test_equal_boxes_have_finite_gradients(measure, dtype, corners):
    a = torch.tensor(corners, dtype=dtype, requires_grad=True)
    value = measure(a, a.detach())
    assert value.item() == (1 if corners[2] == 512 else 0)
    if dtype == torch.float32 or corners[2] == 512:
        value.backward()
        assert a.grad.isfinite().all()


def test_sizes():
    assert input_size(416) == (416, 416)
    assert input_size("256x192") == input_size((256, 192)) == (256, 192)
    for bad, message in [(400, "400.*384 and 416"), (0, "is 32"), ("big", "neither"), (8192, "limit"), (-32, "is 32")]:
        with pytest.raises(InputError, match=message):
            input_size(bad)

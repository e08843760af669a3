import pytest
import torch
from torch import nn

from tests.support import SMALL_CFG
from yolov4_edu import InputError, build, save
from yolov4_edu.darknet import build_from_cfg, save_weights
from yolov4_edu.darknet.proof import TOLERANCE, recording, seed_weights
from yolov4_edu.inference.folding import fold_batch_norm

CLOSE = {"atol": TOLERANCE, "rtol": TOLERANCE}
SMALL = {"cfg": lambda: build_from_cfg(SMALL_CFG), "attention": lambda: build("yolov4-nano", 2, attention="sam")}


def norms(model):
    return [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]


@pytest.mark.parametrize("name", ["yolov4", "yolov4-tiny"])
@torch.no_grad()
def test_a_folded_model_is_still_darknets(name):
    run = recording(name)
    folded = fold_batch_norm(seed_weights(build(name), run.seed))
    assert not norms(folded)
    torch.testing.assert_close(folded(run.images), run.heads, **CLOSE)


@pytest.mark.parametrize("kind", SMALL)
@torch.no_grad()
def test_a_model_in_training_is_folded_as_in_eval_mode_and_left_alone(kind):
    model, images = seed_weights(SMALL[kind](), 3), torch.rand(2, 3, 32, 64)
    expected, state = model(images), {key: value.clone() for key, value in model.state_dict().items()}
    folded = fold_batch_norm(model.train())
    assert folded.folded and not norms(folded) and folded.spec == model.spec
    assert not any(module.training for module in folded.modules())
    torch.testing.assert_close(folded(images), expected, **CLOSE)
    torch.testing.assert_close(fold_batch_norm(folded)(images), folded(images), atol=0, rtol=0)
    for parameter in folded.parameters():
        parameter.zero_()
    assert all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)


def test_a_folded_model_never_comes_back_from_a_file_as_another_model(tmp_path):
    model = build("yolov4-nano", 2)
    folded = fold_batch_norm(model)
    for write in (save, save_weights):
        with pytest.raises(InputError, match="folded"):
            write(folded, tmp_path / "a")
    assert not (tmp_path / "a").exists()

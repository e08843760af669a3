import json
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from tests.support import SMALL_CFG, reference
from yolov4_edu import NANO, build, load
from yolov4_edu.checkpoint import spec_from_json
from yolov4_edu.darknet import build_from_cfg, read_cfg
from yolov4_edu.darknet.proof import TOLERANCE, recording, seed_weights
from yolov4_edu.inference.export import export_onnx
from yolov4_edu.inference.folding import fold_batch_norm

# A pool padded on two sides only, an activation after a shortcut, and heads that the network squashes itself.
ODD_CFG = (
    SMALL_CFG.replace("from=-2", "from=-2\nactivation=mish\n[maxpool]\nsize=2\nstride=1")
    .replace("activation=linear", "activation=logistic")
    .replace("[yolo]", "[yolo]\nnew_coords=1")
)
MODELS = {
    "nano": lambda: load(NANO),
    "tiny": lambda: seed_weights(build("yolov4-tiny", 3, width=0.25), 1),
    "attention": lambda: seed_weights(
        build("yolov4-nano", 1, attention="sam", backbone_activation="hardswish", neck_activation="swish"), 2
    ),
    "cfg": lambda: seed_weights(build_from_cfg(SMALL_CFG, ["größe", "猫"]), 3),
    "odd cfg": lambda: seed_weights(build_from_cfg(ODD_CFG), 4),
    "folded": lambda: fold_batch_norm(seed_weights(build_from_cfg(SMALL_CFG), 5)),
}


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def assert_agree(runtime, images, expected, tolerance=1e-3):
    heads = runtime.run(None, {"images": images.numpy()})
    for head, wanted in zip(heads, expected, strict=True):
        np.testing.assert_allclose(head, wanted.detach().numpy(), atol=tolerance, rtol=0, strict=True)


@pytest.mark.parametrize("kind", MODELS)
def test_one_quiet_file_for_every_batch_and_size(kind, tmp_path, capfd):
    model, path = MODELS[kind](), tmp_path / "new" / "model.onnx"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        export_onnx(model, path)
    assert [str(warning.message) for warning in caught] == []
    assert list(path.parent.iterdir()) == [path]
    onnx.checker.check_model(path, full_check=True)
    runtime, channels = session(path), [conv.conv.out_channels for conv in model.predictors()]
    assert [(i.name, i.shape) for i in runtime.get_inputs()] == [("images", ["batch", 3, "height", "width"])]
    assert [(o.name, o.shape[1]) for o in runtime.get_outputs()] == [(f"head{i}", n) for i, n in enumerate(channels)]
    for batch, height, width in ((1, 32, 32), (3, 32, 160), (2, 224, 32), (1, 192, 256)):
        images = torch.rand(batch, 3, height, width)
        assert_agree(runtime, images, model(images))
    metadata = runtime.get_modelmeta().custom_metadata_map
    assert spec_from_json({key: json.loads(value) for key, value in metadata.items()}) == model.spec
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("source", ["named", "cfg"])
def test_the_file_computes_what_darknet_did(source, tmp_path):
    run = recording("yolov4-tiny")
    model = build("yolov4-tiny") if source == "named" else build_from_cfg(read_cfg(reference("cfg/yolov4-tiny.cfg")))
    export_onnx(seed_weights(model, run.seed), tmp_path / "model.onnx")
    assert_agree(session(tmp_path / "model.onnx"), run.images, run.heads, TOLERANCE)


def test_a_model_in_training_and_in_another_precision_is_left_alone(tmp_path):
    model, images = MODELS["cfg"](), torch.rand(2, 3, 32, 64)
    expected = model(images)
    state = {key: value.clone() for key, value in model.double().train().state_dict().items()}
    export_onnx(model, tmp_path / "model.onnx")
    assert_agree(session(tmp_path / "model.onnx"), images, expected)
    assert all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)

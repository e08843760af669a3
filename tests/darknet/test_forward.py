"""The proof: our networks against what the C darknet computed."""

import hashlib
import json

import numpy as np
import pytest
import torch

from tests.support import reference
from yolov4_edu import build, load
from yolov4_edu.darknet import build_from_cfg, read_cfg, save_weights
from yolov4_edu.darknet.proof import recording, seed_weights, seeded_input
from yolov4_edu.inference import prepare
from yolov4_edu.network import decode

CLOSE = {"atol": 2e-4, "rtol": 2e-4}


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("name", ["yolov4", "yolov4-tiny"])
@torch.no_grad()
def test_named_modules_against_the_bundled_recording(name, tmp_path):
    run = recording(name)
    save_weights(seed_weights(build(name), run.seed), tmp_path / "a.weights")
    assert sha256(tmp_path / "a.weights") == run.sha256
    model = load(tmp_path / "a.weights")
    for network in (model, prepare(model)):
        torch.testing.assert_close(network(run.images), run.heads, **CLOSE)
    save_weights(model, tmp_path / "a.weights")
    assert sha256(tmp_path / "a.weights") == run.sha256
    (tmp_path / "a.weights").unlink()


@pytest.mark.parametrize("name", ["yolov4", "yolov4-tiny", "yolov4-csp", "yolov3", "yolov3-tiny"])
@torch.no_grad()
def test_every_recorded_case(name, tmp_path):
    manifest, cfg = json.loads(reference("forward/manifest.json").read_text()), reference(f"cfg/{name}.cfg")
    path, weights = tmp_path / "a.weights", manifest["weights"][name]
    save_weights(seed_weights(build_from_cfg(read_cfg(cfg)), weights["seed"]), path)
    assert sha256(path) == weights["sha256"]
    models = [load(path, cfg), *([load(path)] if name in ("yolov4", "yolov4-tiny") else [])]
    path.unlink()
    assert models[0].spec.decoding == models[-1].spec.decoding
    assert models[0].spec.resize == ("letterbox" if name == "yolov4-csp" else "stretch")
    cases = [case for case in manifest["cases"] if case["model"] == name]
    assert cases
    networks = [*models, *map(prepare, models)]
    for case in cases:
        expected, size = np.load(reference(f"forward/{case['file']}")), (case["width"], case["height"])
        for network in networks:
            heads = network(seeded_input(*size, case["input_seed"]))
            assert len(heads) == len(expected["yolo_layers"])
            for index, head in enumerate(heads):
                np.testing.assert_allclose(head[0], expected[f"head{index}"], **CLOSE)
            table = decode(heads, models[0].spec.decoding)[0].numpy()
            table[:, :4] /= size * 2
            table[:, 5:] *= table[:, 4:5]
            np.testing.assert_allclose(table, expected["decoded"], **CLOSE)


@pytest.mark.parametrize(("name", "seed", "size"), [("yolov4", 11, (32, 448)), ("yolov4-tiny", 12, (224, 96))])
@torch.no_grad()
def test_named_modules_equal_the_cfg_on_other_seeds(name, seed, size):
    from_cfg = seed_weights(build_from_cfg(read_cfg(reference(f"cfg/{name}.cfg"))), seed)
    images = seeded_input(*size, seed)
    torch.testing.assert_close(seed_weights(build(name), seed)(images), from_cfg(images), **CLOSE)


@pytest.mark.cuda
@torch.no_grad()
def test_on_a_gpu():
    run = recording("yolov4")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        heads = seed_weights(build("yolov4"), run.seed).cuda()(run.images.cuda())
    torch.testing.assert_close([head.cpu() for head in heads], run.heads, **CLOSE)

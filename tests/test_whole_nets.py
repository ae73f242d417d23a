"""Whole graphs, on odd sizes: against PyTorch, against their deploy graphs, and as ONNX."""

import json

import caffe
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from benchmarks.torch_net import TorchNet
from random_nets import (
    LABELS,
    distance,
    input_graph,
    random_inputs,
    random_model,
    random_net,
    random_photo,
    weights_of,
)

from sldnet.cli import main
from sldnet.export import to_onnx
from sldnet.model import Model, fill
from sldnet.nets import Architecture
from sldnet.nets.prototxts import COMMITTED_BACKBONES
from sldnet.predict import Predictor

FRAME = (67, 45)


@pytest.fixture(scope="module", params=COMMITTED_BACKBONES)
def full(request):
    """A backbone's graph with both ideas, its net, and inputs."""
    ours = request.param in ("pspnet18", "dinov2")
    graph = input_graph(Architecture(request.param), FRAME, exemplar_loss=0.5 * ours)
    return graph, random_net(graph), random_inputs(graph)


@pytest.fixture(scope="module")
def model(full):
    return Model.from_net(full[1])


def gradients(net, inputs):
    net.clear_param_diffs()
    losses = {name: float(value) for name, value in net.forward(**inputs).items()}
    net.backward()
    return losses, {name: [blob.diff for blob in blobs] for name, blobs in net.params.items()}


def test_loss_and_gradients_match_pytorch(full):
    graph, net, inputs = full
    peer = TorchNet(graph, weights_of(net), training=True)
    expected = peer.loss(**{name: torch.from_numpy(values) for name, values in inputs.items()})
    expected.backward()
    losses, diffs = gradients(net, inputs)
    total = losses["loss"] + 0.125 * losses["loss_small"] + 0.5 * losses.get("exemplar/loss", 0)
    assert total == pytest.approx(expected.item(), rel=1e-4)
    errors = {
        (name, index): distance(diffs[name][index], tensor.grad.numpy())
        for name, tensors in peer.params.items()
        for index, tensor in enumerate(tensors)
        if tensor.requires_grad and not name.startswith("exemplar/")
    }
    # Rounding flips a ReLU or a maximum here and there.
    assert not {key: error for key, error in errors.items() if not error < 0.02}


def test_the_deploy_graph_reproduces_the_training_stream(full, model):
    graph, _, inputs = full
    readable = type(graph)()
    readable.CopyFrom(graph)
    readable.compute.reuse_memory = readable.compute.fuse = False
    training = caffe.Net(readable, caffe.TRAIN)
    training.share_with(full[1])
    training.forward(**inputs)
    expected = torch.from_numpy(training.blobs["upscore"].data).softmax(1).numpy()

    deploy = model.net("prob", "FP32")
    assert distance(deploy.forward(data=inputs["data"])["prob"], expected) < 1e-3
    for size in [(1, 1), (9, 130)]:
        deploy.blobs["data"].reshape(1, 3, *size)
        deploy.blobs["data"].data[...] = 0.5
        np.testing.assert_allclose(deploy.forward()["prob"].sum(1), np.ones((1, *size)), rtol=1e-5)


def test_onnx_runtime_gives_the_same_masks(model):
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    predictor = Predictor(model, "FP32")
    for size in [(64, 48), (20, 40)]:
        photo = random_photo(*size)
        mask, scores = session.run(None, {"photo": photo[None]})
        expected = predictor.scores(photo)
        assert distance(scores[0], expected) < 5e-3
        assert np.mean(mask[0] == predictor.decode(expected, size)) > 0.995


@pytest.mark.parametrize(
    ("backbone", "batch"), [("pspnet18", 1), ("pspnet18", 2), ("segnet", 1), ("dinov2", 1)]
)
def test_a_shared_gradient_is_the_sum_over_both_streams(backbone, batch):
    graph = input_graph(Architecture(backbone), FRAME, batch)
    net, inputs = random_net(graph), random_inputs(graph)
    for spec in (spec for layer in graph.layer for spec in layer.param):
        spec.ClearField("name")
    apart = caffe.Net(graph, caffe.TRAIN)
    fill(apart, weights_of(net), "the shared net")

    (_, shared), (_, separate) = gradients(net, inputs), gradients(apart, inputs)
    learnt = [
        name
        for name in shared
        if f"exemplar/{name}" in shared and not name.endswith(("/bn", "tokens"))
    ]
    assert len(learnt) > 30
    for name in learnt:
        for total, first, second in zip(
            shared[name], separate[name], separate[f"exemplar/{name}"], strict=True
        ):
            assert min(np.abs(first).max(), np.abs(second).max()) > 0
            assert np.linalg.norm(total - first - second) < 1e-2 * np.linalg.norm(second), name


def test_export_command(tmp_path, capsys):
    weights, out = tmp_path / "model.caffemodel", tmp_path / "new" / "model.onnx"
    random_model().save(weights)
    command = ["export", "--weights", str(weights), "--out"]
    assert main([*command, str(out)]) == main([*command, str(out)]) == 0
    onnx.checker.check_model(out, full_check=True)
    session = onnxruntime.InferenceSession(out)
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == LABELS
    photos = np.stack([random_photo(30, 21, seed) for seed in range(2)])
    together, alone = (session.run(["mask"], {"photo": p})[0] for p in (photos, photos[1:]))
    assert np.mean(together[1] == alone[0]) > 0.99

    assert main([*command, str(weights)]) == 1
    assert "not an earlier export" in capsys.readouterr().err
    assert Model.load(weights).labels == LABELS

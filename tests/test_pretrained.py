"""timm's real weights, and files written here to the documented layouts of the Caffe forks."""

import caffe
import huggingface_hub
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from caffe.proto.caffe_pb2 import NetParameter
from random_nets import distance, input_graph, random_model, random_photo, weights_of
from safetensors import safe_open
from safetensors.numpy import save_file

from sldnet.caffemodel import write_caffemodel
from sldnet.cli import main
from sldnet.errors import SldnetError
from sldnet.model import fill
from sldnet.nets import Architecture, deploy_net, trunk_net
from sldnet.nets.pruning import keep_only
from sldnet.predict import normalise
from sldnet.pretrained import import_weights, load_starting_weights, starting_weights
from sldnet.pretrained.store import download

SIZE = (66, 49)


def downloaded(backbone):
    try:
        return download(backbone)
    except SldnetError as error:
        pytest.skip(str(error))


def run(graph, imported, photo):
    for layer in graph.layer:
        if layer.HasField("convolution_param"):
            layer.convolution_param.ClearField("weight_filler")
    graph.compute.precision = graph.compute.FP32
    net = caffe.Net(graph, caffe.TEST)
    fill(net, imported.weights, imported.source)
    (output,) = net.forward(data=normalise(photo, graph.layer[0].model_param)[None]).values()
    return output


def torchvision_trunk(backbone, dilated):
    """The module whose weights the file holds, and the part of it that we compare."""
    with torch.device("meta"):
        if backbone == "deeplab_vgg16":
            vgg = torchvision.models.vgg16()
            for index, stride in {4: 2, 9: 2, 16: 2, 23: 1, 30: 1}.items():
                vgg.features[index] = torch.nn.MaxPool2d(3, stride, 1)
            for conv in vgg.features[24:29:2]:
                conv.dilation = conv.padding = (2, 2)
            return vgg, vgg.features
        if backbone == "pspnet50":
            resnet = torchvision.models.resnet50(replace_stride_with_dilation=[0, dilated, dilated])
        else:
            resnet = torchvision.models.resnet18()
    return resnet, torch.nn.Sequential(*list(resnet.children())[:-2])


@pytest.mark.parametrize(
    ("backbone", "dilated"), [("pspnet50", True), ("pspnet18", False), ("deeplab_vgg16", True)]
)
def test_trunks_match_torchvision(backbone, dilated):
    path, photo = downloaded(backbone), random_photo(*SIZE)
    whole, trunk = torchvision_trunk(backbone, dilated)
    with safe_open(path, "pt") as file:
        keys = set(file.keys()) & set(whole.state_dict())
        whole.load_state_dict({key: file.get_tensor(key) for key in keys}, False, assign=True)
    x = torchvision.transforms.functional.to_tensor(photo)
    x = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(x)
    with torch.no_grad():
        expected = trunk.eval()(x[None]).numpy()

    imported = import_weights(backbone, path)
    graph = trunk_net(backbone, frame=SIZE, dilated=dilated)
    assert distance(run(graph, imported, photo), expected) < 1e-4
    if not dilated:  # Dilation only fills in the positions that the stride skipped.
        dense = run(trunk_net(backbone, frame=SIZE), imported, photo)
        assert distance(dense[:, :, ::2, ::2], expected) < 1e-4
    for name in (name for name in imported.weights if name.endswith("/bn")):
        gamma, variance = imported.weights[name[:-2] + "scale"][0], imported.weights[name][1]
        assert np.max(np.abs(gamma) / np.sqrt(variance)) < 30, "Adam would blow this channel up"


def test_dinov2_matches_its_reference_implementation():
    from transformers import Dinov2Model

    imported, photo = import_weights("dinov2", downloaded("dinov2")), random_photo(70, 42)
    graph = deploy_net(Architecture("dinov2"), ["a"], frame=(70, 42))
    x = torch.from_numpy(normalise(photo, graph.layer[0].model_param))
    with torch.no_grad():
        expected = Dinov2Model.from_pretrained("facebook/dinov2-small")(x[None]).last_hidden_state
    tokens = run(keep_only(graph, "tap12_norm"), imported, photo)
    assert distance(tokens[0, :, 0].T, expected[0].numpy()) < 1e-4


def bgr(photo, mean):
    return torch.tensor(photo[:, :, ::-1] - np.array(mean)).float().permute(2, 0, 1)[None]


def test_pspnet_ade20k(tmp_path):
    """The net of pspnet50_ADE20K_473.prototxt, run as its weights are drawn."""
    torch.manual_seed(0)
    saved = {}

    def unit(name, x, channels, kernel, stride=1, dilation=1, relu=True):
        weight = torch.rand(channels, x.shape[1], kernel, kernel) - 0.5
        x = F.conv2d(x, weight, None, stride, kernel // 2 * dilation, dilation)
        scale, shift, mean, variance = torch.rand(4, 1, channels, 1, 1) + 0.5
        shift, mean, variance = shift - 1, (mean - 1) * x.std(), variance * x.var()
        saved[name] = [weight.numpy()]
        saved[f"{name}/bn"] = [blob.numpy() for blob in (scale, shift, mean, variance)]
        x = (x - mean) / (variance + 1e-5).sqrt() * scale + shift
        return x.relu() if relu else x

    photo = random_photo(41, 41)
    x = unit("conv1_1_3x3_s2", bgr(photo, (103.939, 116.779, 123.68)), 64, 3, 2)
    x = F.max_pool2d(unit("conv1_3_3x3", unit("conv1_2_3x3", x, 64, 3), 128, 3), 3, 2, 1)
    for stage, blocks, width, dilation in [
        (2, 3, 64, 1),
        (3, 4, 128, 1),
        (4, 6, 256, 2),
        (5, 3, 512, 4),
    ]:
        for block in range(1, blocks + 1):
            name, stride = f"conv{stage}_{block}", 2 if (stage, block) == (3, 1) else 1
            y = unit(f"{name}_1x1_reduce", x, width, 1, stride)
            y = unit(f"{name}_3x3", y, width, 3, dilation=dilation)
            y = unit(f"{name}_1x1_increase", y, 4 * width, 1, relu=False)
            if block == 1:
                x = unit(f"{name}_1x1_proj", x, 4 * width, 1, stride, relu=False)
            x = (x + y).relu()
    levels = [unit(f"conv5_3_pool{n}_conv", F.avg_pool2d(x, 6 // n), 512, 1) for n in (6, 3, 2, 1)]
    levels = [F.interpolate(level, 6, mode="bilinear", align_corners=True) for level in levels]
    expected = unit("conv5_4", torch.cat([x, *levels], 1), 512, 3).numpy()
    saved["conv6"] = [np.ones((150, 512, 1, 1)), np.ones(150)]

    layers = NetParameter(layer=[{"name": name} for name in saved])
    layers.layer[1].MergeFromString(b"\xc2\x09\x02\x28\x01")  # bn_param (152) { frozen: true }
    path = tmp_path / "pspnet50_ADE20K.caffemodel"
    write_caffemodel(path, layers, saved)
    with path.open("ab") as file:  # Field 145 holds text there, and a message in stock Caffe.
        file.write(b"\xa2\x06\x06\x8a\x09\x03\x0a\x01/")

    imported = import_weights("pspnet50_ade20k", path)
    assert (len(imported.trunk), len(imported.others), imported.unused) == (165, 15, ["conv6"])
    graph = deploy_net(Architecture("pspnet50_ade20k", deformable=False), ["a"], frame=(41, 41))
    graph = keep_only(graph, "conv5_4")

    assert distance(run(graph, imported, photo), expected) < 0.01
    with pytest.raises(
        SldnetError, match=r"not weights for pspnet50, .* would stay empty \(conv1,"
    ):
        import_weights("pspnet50", path)


def test_deeplab_in_the_oldest_layout(tmp_path):
    """Layers in NetParameter's field 2, and four axes for every blob."""
    rng = np.random.default_rng(0)
    graph = trunk_net("deeplab_vgg16", frame=SIZE)
    shapes = {"fc6_1": [(1024, 512, 3, 3), (1024,)], "fc8_voc12_1": [(21, 1024, 1, 1), (21,)]}
    channels = 3
    for layer in (layer for layer in graph.layer if layer.type == "Convolution"):
        width = layer.convolution_param.num_output
        shapes[layer.name], channels = [(width, channels, 3, 3), (width,)], width
    saved = {name: [rng.random(s, np.float32) - 0.5 for s in pair] for name, pair in shapes.items()}
    path = tmp_path / "init.caffemodel"
    write_caffemodel(path, NetParameter(layer=[{"name": name} for name in saved]), saved)
    old = NetParameter()
    for layer in NetParameter.FromString(path.read_bytes()).layer:
        for blob in layer.blobs:
            blob.num, blob.channels, blob.height, blob.width = [1, 1, 1, *blob.shape.dim][-4:]
            blob.ClearField("shape")
        old.layers.add(name=layer.name, type="CONVOLUTION", blobs=layer.blobs)
    path.write_bytes(old.SerializeToString())

    imported = import_weights("deeplab_vgg16", path)
    assert (len(imported.trunk), imported.others, imported.unused) == (
        13,
        ["fc6_1"],
        ["fc8_voc12_1"],
    )
    assert np.array_equal(imported.weights["conv5_3"][1], saved["conv5_3"][1])
    photo = random_photo(*SIZE)
    x = bgr(photo, (104.008, 116.669, 122.675))
    expected = F.conv2d(x, *map(torch.from_numpy, saved["conv1_1"])).relu().numpy()
    inside = run(keep_only(graph, "conv1_1"), imported, photo)[:, :, 1:-1, 1:-1]
    assert distance(inside, expected) < 1e-5


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    model, path = random_model(), tmp_path_factory.mktemp("run") / "model.caffemodel"
    model.save(path)
    return model, path


def test_a_trained_model_fills_all_but_the_classifier(trained):
    model, path = trained
    net = caffe.Net(input_graph(Architecture("pspnet18")), caffe.TRAIN)
    assert load_starting_weights(net, "pspnet18", path).unused == ["score"]
    weights = weights_of(net)
    for name in ("conv1", "conv5_2_3x3b/offset", "skip2_fine"):
        assert np.array_equal(weights[name][0], model.weights[name][0])
    assert np.array_equal(weights["exemplar/conv1"][0], model.weights["conv1"][0])
    assert not weights["score"][0].any()


def test_unusable_files_are_refused(trained, tmp_path):
    model, _ = trained
    path = tmp_path / "weights.safetensors"
    save_file({"conv1.weight": np.ones((64, 3, 7, 7), np.float32)}, path)
    partial = path.read_bytes()
    for content, cause in [
        (partial, r"59 of its 60 trunk layers would stay empty \(conv1/bn"),
        (partial[:-9], "cut short"),
        (b"", "is empty"),
        (b"<html>", "is a web page"),
    ]:
        path.write_bytes(content)
        with pytest.raises(SldnetError, match=f"weights.safetensors: .*{cause}"):
            import_weights("pspnet18", path)

    mean, variance, _ = model.weights["conv1/bn"]
    write_caffemodel(
        path, model.graph, {**model.weights, "conv1/bn": [mean, variance, np.zeros(1)]}
    )
    with pytest.raises(SldnetError, match="conv1/bn holds no usable statistics"):
        import_weights("pspnet18", path)
    with pytest.raises(SldnetError, match="PyTorch pickle"):
        import_weights("pspnet18", tmp_path / "resnet18.pth")


def test_without_a_network_the_users_file_serves(trained, tmp_path, monkeypatch, capsys):
    def offline(*_):
        raise ConnectionError("no route")

    _, source = trained
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert starting_weights("segnet") is None
    with pytest.raises(SldnetError, match=r"no route.*sldnet import-weights pspnet18 FILE"):
        starting_weights("pspnet18")
    with pytest.raises(SldnetError, match="no weights that can be downloaded"):
        starting_weights("pspnet50_ade20k")
    assert not any(tmp_path.iterdir())

    command = ["import-weights", "pspnet18", str(source)]
    assert main(command) == main(command) == 0
    assert "filled all 60 trunk layers" in capsys.readouterr().out
    path = starting_weights("pspnet18")
    assert str(path) == "data/pretrained/pspnet18.caffemodel"
    assert starting_weights("pspnet18", source).read_bytes() == path.read_bytes()

    assert main([*command, "--out", str(source)]) == 1
    assert "not an earlier import" in capsys.readouterr().err
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(SldnetError, match=r"cut short.*delete it"):
        starting_weights("pspnet18")

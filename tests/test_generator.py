import itertools
from pathlib import Path

import caffe
import pytest
from caffe.proto.caffe_pb2 import NetParameter, PairDataParameter, SolverParameter
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st
from random_nets import LABELS

from sldnet.cli import main
from sldnet.errors import SldnetError
from sldnet.nets import BACKBONES, Architecture, Rates, deploy_net, to_text, training_net
from sldnet.nets.prototxts import committed_prototxts
from sldnet.prepare import prepare_sample

ROOT = Path(__file__).parents[1]
CONVOLUTIONS = ("Convolution", "DeformableConvolution")


def graph_of(*architecture, **options):
    return training_net(Architecture(*architecture), LABELS, "pairs.lmdb", **options)


def of_type(graph, *types):
    return [layer for layer in graph.layer if layer.type in types]


def parse(path, message):
    return text_format.Parse((ROOT / path).read_text(), message)


def test_committed_prototxts_are_what_the_generator_writes():
    committed = {path.relative_to(ROOT): path.read_text() for path in ROOT.glob("prototxt/*")}
    generated = committed_prototxts(ROOT / "data/labels")
    stale = [str(p) for p in {*committed, *generated} if committed.get(p) != generated.get(p)]
    assert not stale, "run `sldnet generate`"


@pytest.mark.parametrize("dataset", ["cfpd", "fashionista", "refined-fashionista"])
def test_paper_solvers_have_the_papers_settings(dataset):
    solver = parse(f"prototxt/solver_{dataset.replace('-', '_')}.prototxt", SolverParameter())
    settings = solver.momentum, solver.momentum2, solver.base_lr, solver.weight_decay
    assert settings == pytest.approx((0.9, 0.999, 1e-4, 5e-4))
    assert (solver.type, solver.max_iter, solver.train_state.stage) == ("Adam", 100_000, [dataset])
    graph = parse(solver.net, NetParameter())
    assert graph.compute.precision == graph.compute.FP32
    assert {layer.pair_data_param.batch_size for layer in graph.layer} == {1}
    losses = of_type(graph, "SoftmaxWithLoss")
    assert [list(loss.loss_weight) for loss in losses] == [[], [0.125]]
    assert [loss.loss_param.ignore_label for loss in losses] == [255, 255]


@pytest.mark.parametrize(
    ("stages", "count"),
    [([], 23), (["cfpd"], 23), (["fashionista"], 56), (["refined-fashionista"], 25)],
)
def test_a_stage_chooses_the_dataset(stages, count):
    net = caffe.Net(str(ROOT / "prototxt/pspnet18_deploy.prototxt"), caffe.TEST, stages=stages)
    assert (net.inputs, net.outputs) == (["data"], ["prob"])
    assert tuple(net.blobs["prob"].shape) == (1, count, 600, 400)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("exemplar_loss", [0, 0.5])
def test_the_second_stream_shares_every_blob_with_the_first(backbone, exemplar_loss):
    graph = graph_of(backbone, exemplar_loss=exemplar_loss)
    assert any(layer.name == "exemplar/score" for layer in graph.layer) == bool(exemplar_loss)
    position = {layer.name: index for index, layer in enumerate(graph.layer)}
    second = [layer for layer in graph.layer if layer.name.startswith("exemplar/")]
    assert position[second[0].name] > position["score"]
    for layer in second:
        twin = graph.layer[position[layer.name.removeprefix("exemplar/")]]
        blob_count = {"BatchNorm": 3, "LayerNorm": 2, "Tokens": 2}.get(layer.type, 0)
        if layer.type == "Scale":
            blob_count = 1 + layer.scale_param.bias_term
        if layer.type in CONVOLUTIONS:
            blob_count = 1 + layer.convolution_param.bias_term
        assert layer.param == twin.param
        assert len({spec.name for spec in layer.param if spec.name}) == blob_count


@pytest.mark.parametrize("backbone", BACKBONES)
def test_fillers_rates_and_decay(backbone):
    graph = graph_of(backbone, rates=Rates(head=3, offsets=0.25))
    for layer in of_type(graph, *CONVOLUTIONS):
        is_offset = layer.name.endswith("/offset")
        assert layer.convolution_param.HasField("weight_filler") != is_offset
        is_encoder = bool(layer.param[0].name) and "neck" not in layer.name
        assert {s.lr_mult for s in layer.param} == {0.25 if is_offset else 1 if is_encoder else 3}
        assert [s.decay_mult for s in layer.param] == [int(not is_offset), 0][: len(layer.param)]
    assert not any(spec.decay_mult for layer in of_type(graph, "Scale") for spec in layer.param)
    for norm in of_type(graph, "BatchNorm"):
        is_new = backbone == "segnet" or (backbone == "pspnet18" and not norm.param)
        assert norm.batch_norm_param.use_global_stats != is_new
        assert not (is_new and "pyramid" in norm.name)


@pytest.mark.parametrize(
    ("backbone", "first", "count"),
    [
        ("pspnet50", "conv3_2_3x3", 12),
        ("pspnet50_ade20k", "conv3_1_3x3", 13),
        ("pspnet18", "conv3_1_3x3b", 11),
        ("deeplab_vgg16", "conv4_1", 6),
        ("segnet", "conv4_1", 6),
        ("dinov2", "neck1_3x3", 1),
    ],
)
def test_the_two_switches(backbone, first, count):
    for interaction, deformable in itertools.product([False, True], repeat=2):
        graph = graph_of(backbone, interaction, deformable)
        deformed = [layer.name for layer in of_type(graph, "DeformableConvolution")]
        assert len(deformed) == deformable * count * (1 + interaction)
        assert deformed[:1] == [first] * deformable
        assert len(of_type(graph, "PairInteraction")) == interaction
        assert len(graph.layer[0].top) == 2 + 2 * interaction
    # The interaction leaves no trace in the deployed stream.
    with_it, without = (deploy_net(Architecture(backbone, flag), LABELS) for flag in (True, False))
    assert with_it.layer == without.layer


def test_frozen_stages_do_not_learn():
    graph = graph_of("pspnet18", rates=Rates(frozen_stages=3))
    for layer in of_type(graph, "Scale", *CONVOLUTIONS):
        is_early = layer.name.removeprefix("exemplar/").startswith(("conv1", "conv2", "conv3"))
        assert all((spec.lr_mult == 0) == is_early for spec in layer.param)
    assert of_type(graph, "DeformableConvolution")[0].name == "conv4_1_3x3a"


def test_earlier_blocks_learn_more_slowly():
    graph = graph_of("dinov2", rates=Rates(frozen_stages=9, depth_decay=0.5))
    rates = {layer.name: layer.param[0].lr_mult for layer in graph.layer if layer.param}
    assert [rates[f"block{block}_qkv"] for block in (9, 10, 11, 12)] == [0, 0.25, 0.5, 1]
    assert rates["patches"] == rates["tokens"] == 0


def test_segnet_deploys_running_averages_only_when_it_trained_on_batches():
    for batch, per_photo in [(1, True), (4, False)]:
        graph = graph_of("segnet", data=PairDataParameter(batch_size=batch))
        norms = of_type(graph, "BatchNorm")
        assert {norm.batch_norm_param.HasField("use_global_stats") for norm in norms} == {per_photo}


@settings(max_examples=25)
@given(st.lists(st.text(), min_size=1, max_size=4), st.text())
def test_any_label_or_path_stays_text(labels, source):
    graph = NetParameter(layer=training_net(Architecture("segnet"), labels, source).layer[:3])
    assert text_format.Parse(to_text(graph, source), NetParameter()) == graph


def test_mistakes_are_named():
    with pytest.raises(SldnetError, match="choose from pspnet50"):
        Architecture("resnet")
    for frame in [(0, 400), (60_000, 40_000)]:
        with pytest.raises(SldnetError, match="no net can have a frame"):
            graph_of(frame=frame)


def test_generate_on_demand_spares_the_users_files(tmp_path, capsys):
    dataset = prepare_sample(tmp_path / "mine", 3, size=(48, 32))
    out = tmp_path / "out"
    command = ["generate", str(dataset.folder), "--out", str(out), "--backbone", "pspnet50_ade20k"]
    assert main([*command, "--no-interaction", "--frame", "473", "473"]) == 0
    solver = parse(out / "solver_pspnet50_ade20k_mine.prototxt", SolverParameter())
    data = parse(solver.net, NetParameter()).layer[0]
    assert (data.top, data.model_param.height) == (["data", "label"], 473)
    assert data.model_param.label == list(dataset.labels)
    assert main(command) == 0

    Path(solver.net).write_text("# Mine")
    assert main(command) == 1
    assert "not a generated file" in capsys.readouterr().err
    assert Path(solver.net).read_text() == "# Mine"

"""Generated graphs with random weights and inputs, so that no test needs a dataset."""

import caffe
import numpy as np

from sldnet.model import Model
from sldnet.nets import Architecture, training_net

LABELS = ["background", "skirt", "hat/headband", 'a "quoted" é', "shoe"]
FRAME = (56, 40)


def input_graph(architecture, frame=FRAME, batch=1, **options):
    """The training graph, fed by an Input layer, with no fillers and nothing dropped out."""
    data = caffe.proto.caffe_pb2.PairDataParameter(batch_size=batch)
    graph = training_net(architecture, LABELS, "", frame=frame, data=data, **options)
    first = graph.layer[0]
    first.type = "Input"
    first.ClearField("pair_data_param")
    shapes = [
        (batch, 3, *frame),
        (batch, 1, *frame),
        (batch, 3, *frame),
        (batch,),
        (batch, 1, *frame),
    ]
    for shape in shapes[: len(first.top)]:
        first.input_param.shape.add(dim=shape)
    for layer in graph.layer:
        if layer.HasField("convolution_param"):
            layer.convolution_param.ClearField("weight_filler")
        if layer.type == "Dropout":
            layer.dropout_param.dropout_ratio = 1e-9
    return graph


def random_blobs(name, shapes, rng):
    """Values that keep activations near 1, and offsets near a pixel."""

    def uniform(shape, low, high):
        return rng.random(shape, np.float32) * np.float32(high - low) + np.float32(low)

    if name.endswith("/bn"):  # Caffe keeps sums, and their count.
        return [
            uniform(shapes[0], -0.4, 0.4),
            uniform(shapes[1], 1.5, 3),
            np.full(1, 2, np.float32),
        ]
    if name.endswith("/scale") or "_norm" in name:
        ends_branch = any(part in name for part in ("increase", "3x3b", "fc2", "proj"))
        gamma = uniform(shapes[0], 0.7, 1.2) / (3 if ends_branch else 1)
        return [gamma, *(uniform(shape, -0.2, 0.2) for shape in shapes[1:])]
    if name == "tokens":
        return [uniform(shape, -1, 1) for shape in shapes]
    is_offset = name.endswith("/offset")
    limit = (0.3 if is_offset else 6) ** 0.5 / np.prod(shapes[0][1:]) ** 0.5
    bias_limit = 1.5 if is_offset else 0.1
    biases = [uniform(shape, -bias_limit, bias_limit) for shape in shapes[1:]]
    return [uniform(shapes[0], -limit, limit), *biases]


def random_net(graph, seed=0):
    net = caffe.Net(graph, caffe.TRAIN)
    rng = np.random.default_rng(seed)
    for name, blobs in net.params.items():
        if not name.startswith("exemplar/"):
            shapes = [tuple(blob.shape) for blob in blobs]
            for blob, values in zip(blobs, random_blobs(name, shapes, rng), strict=True):
                blob.data[...] = values
    return net


def random_inputs(graph, seed=0):
    rng = np.random.default_rng(seed)
    first = graph.layer[0]
    draws = {
        "data": rng.standard_normal,
        "exemplar": rng.standard_normal,
        "label": lambda shape: rng.choice([*range(len(LABELS)), 255], shape),
        "alpha": lambda shape: rng.uniform(0.3, 0.6, shape),
    }
    draws["exemplar_label"] = draws["label"]
    return {
        name: draws[name](tuple(shape.dim)).astype(np.float32)
        for name, shape in zip(first.top, first.input_param.shape, strict=True)
    }


def random_model(backbone="pspnet18", frame=FRAME, **options):
    graph = input_graph(Architecture(backbone, interaction=False), frame, **options)
    return Model.from_net(random_net(graph))


def random_photo(height, width, seed=0):
    """Blocks of colour under a little noise."""
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 236, (7, 5, 3))
    photo = blocks[np.arange(height) * 7 // height][:, np.arange(width) * 5 // width]
    return (photo + rng.integers(0, 20, photo.shape)).astype(np.uint8)


def weights_of(net):
    return {name: [blob.data for blob in blobs] for name, blobs in net.params.items()}


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)

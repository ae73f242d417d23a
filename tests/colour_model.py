"""A real model file whose right answers are known: it labels each patch by its nearest colour."""

import numpy as np
from caffe.proto.caffe_pb2 import NetParameter, PoolingParameter

from sldnet.caffemodel import write_caffemodel

LABELS = ["background", "dress", "hat/headband", "shirt, blouse"]
COLOURS = np.array([(220, 220, 220), (200, 30, 40), (20, 160, 60), (30, 50, 190)], np.uint8)
SIZE = (96, 64)


def write_model(path, labels=LABELS, colours=COLOURS, dataset_folder=None, sharpness=12):
    graph = NetParameter(name="nearest colour")
    data = graph.layer.add(name="data", type="Input", top=["data"])
    data.input_param.shape.add(dim=[1, 3, *SIZE])
    description = data.model_param
    description.label.extend(labels)
    description.height, description.width = SIZE
    description.mean.extend([0] * 3)
    description.scale.extend([1 / 255] * 3)
    if dataset_folder:
        description.dataset, description.dataset_folder = dataset_folder.name, str(dataset_folder)
    pooling = {"pool": PoolingParameter.AVE, "kernel_size": 4, "stride": 4}
    graph.layer.add(
        name="patches", type="Pooling", bottom=["data"], top=["patches"], pooling_param=pooling
    )
    convolution = {"num_output": len(labels), "kernel_size": [1]}
    graph.layer.add(
        name="score",
        type="Convolution",
        bottom=["patches"],
        top=["score"],
        convolution_param=convolution,
    )
    centres = np.array(colours, np.float32) / 255
    blobs = [2 * sharpness * centres[..., None, None], -sharpness * (centres**2).sum(1)]
    write_caffemodel(path, graph, {"score": blobs})
    return path


def outfit(zoom=1, shift=0):
    """A photo and its mask: three garments apart from one another, with edges on the net's grid."""
    mask = np.zeros(SIZE, np.uint8)
    mask[4:16, 24:40], mask[24:40, 12:52], mask[48:88, 16:48] = 2, 3, 1
    mask = np.roll(mask, shift, 1).repeat(zoom, 0).repeat(zoom, 1)
    return COLOURS[mask], mask


def agreement(mask, truth):
    mask = np.asarray(mask)
    assert mask.shape == truth.shape
    return (mask == truth).mean()

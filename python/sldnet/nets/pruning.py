"""Cutting the deployed stream out of a training graph, generated or saved by Caffe."""

from caffe.proto.caffe_pb2 import ComputeParameter, LayerParameter, NetParameter

SCORE = "score"  # The blob in which every backbone ends: a map of logits for each label.

# What only a solver needs. Without fillers a net is also set up much sooner.
_TRAINING_FIELDS = ("param", "phase", "include", "exclude", "propagate_down", "loss_weight")
_FILLERS = ("weight_filler", "bias_filler")


def prune(net: NetParameter) -> NetParameter:
    """The deploy graph: from `data`, of any size, to the probabilities `prob`, at that size."""
    deploy = keep_only(net, SCORE)
    first = deploy.layer[0]
    data = LayerParameter(name="data", type="Input", top=first.top[:1])
    data.model_param.CopyFrom(first.model_param)
    data.input_param.shape.add(dim=[1, 3, first.model_param.height, first.model_param.width])
    first.CopyFrom(data)
    for layer in deploy.layer:
        for name in _TRAINING_FIELDS:
            layer.ClearField(name)
        if layer.HasField("convolution_param"):
            for name in _FILLERS:
                layer.convolution_param.ClearField(name)
    deploy.layer.add(name="upscore", type="Resize", bottom=[SCORE, data.top[0]], top=["upscore"])
    deploy.layer.add(name="prob", type="Softmax", bottom=["upscore"], top=["prob"])
    deploy.compute.reuse_memory = True
    deploy.compute.precision = ComputeParameter.AUTO
    return deploy


def keep_only(net: NetParameter, output: str) -> NetParameter:
    """A copy with only the layers that the blob `output` needs, and none of Caffe's splits."""
    unsplit: dict[str, str] = {}
    for layer in net.layer:
        if layer.type == "Split":
            unsplit |= dict.fromkeys(layer.top, unsplit.get(layer.bottom[0], layer.bottom[0]))

    needed, kept = {output}, []
    for layer in reversed(net.layer):
        if layer.type != "Split" and needed.intersection(layer.top):
            kept.append(layer)
            needed.update(unsplit.get(name, name) for name in layer.bottom)

    result = NetParameter(name=net.name, layer=reversed(kept))
    result.compute.CopyFrom(net.compute)
    for layer in result.layer:
        layer.bottom[:] = [unsplit.get(name, name) for name in layer.bottom]
    return result

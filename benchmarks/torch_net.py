"""Any generated graph as a PyTorch module: the peer of the benchmarks, and the tests' reference."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from caffe.proto.caffe_pb2 import (
    LayerParameter,
    NetParameter,
    PoolingParameter,
    ResizeParameter,
    SolverParameter,
)
from torch import Tensor
from torchvision.ops import deform_conv2d

from sldnet.caffemodel import Weights


class TorchNet:
    """Called with the first layer's tops, it returns the graph's outputs.

    Frozen BatchNorm and Scale are folded into the weights before them, which spares a pass over
    the activations: at each call when training, else once.
    """

    def __init__(
        self,
        graph: NetParameter,
        weights: Weights,
        *,
        training: bool,
        memory_format: torch.memory_format = torch.contiguous_format,
        device: str = "cpu",
    ) -> None:
        self.training, self.memory_format = training, memory_format
        self.params: dict[str, list[Tensor]] = {}
        self._multipliers: dict[Tensor, tuple[float, float]] = {}
        self._steps: list[list[LayerParameter]] = []
        self._positions: dict[torch.Size, Tensor] = {}
        shared: dict[str, Tensor] = {}
        for layer in graph.layer[1:]:
            self.params[layer.name] = []
            for index, values in enumerate(weights.get(layer.name, [])):
                spec = layer.param[index] if layer.param else LayerParameter().param.add()
                key = spec.name or f"{layer.name}[{index}]"
                if key not in shared:
                    shared[key] = self._laid_out(torch.tensor(values, device=device))
                    if training and spec.lr_mult and layer.type != "BatchNorm":
                        self._multipliers[shared[key].requires_grad_()] = (
                            spec.lr_mult,
                            spec.decay_mult,
                        )
                self.params[layer.name].append(shared[key])
            if layer.type == "Scale" or (layer.type == "BatchNorm" and self._is_frozen(layer)):
                self._steps[-1].append(layer)
            else:
                self._steps.append([layer])
        self._last_reader = {name: step[0].name for step in self._steps for name in step[0].bottom}
        if not training:
            self.params = {step[0].name: self._folded(step) for step in self._steps}

    def __call__(self, **inputs: Tensor) -> dict[str, Tensor]:
        blobs = {name: self._laid_out(value) for name, value in inputs.items()}
        for step in self._steps:
            layer = step[0]
            weights = self._folded(step) if self.training else self.params[layer.name]
            tops = self._run(layer, [blobs[name] for name in layer.bottom], weights)
            for name in layer.bottom:
                if self._last_reader[name] == layer.name:
                    blobs.pop(name, None)
            blobs.update(zip(layer.top, tops, strict=True))
        return blobs

    def loss(self, **inputs: Tensor) -> Tensor:
        outputs = self(**inputs)
        losses = [step[0] for step in self._steps if step[0].type == "SoftmaxWithLoss"]
        terms = [outputs[layer.top[0]] * (layer.loss_weight or [1])[0] for layer in losses]
        return torch.stack(terms).sum()

    def adam(self, solver: SolverParameter) -> torch.optim.Adam:
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for tensor, multipliers in self._multipliers.items():
            groups.setdefault(multipliers, []).append(tensor)
        return torch.optim.Adam(
            [
                {
                    "params": p,
                    "lr": rate * solver.base_lr,
                    "weight_decay": decay * solver.weight_decay,
                }
                for (rate, decay), p in groups.items()
            ],
            betas=(solver.momentum, solver.momentum2),
            fused=True,
        )

    def round_to_bf16(self) -> None:
        """For inference: spares autocast from converting the weights on every call."""
        for layer, *_ in self._steps:
            if layer.type == "Convolution":
                self.params[layer.name] = [w.bfloat16() for w in self.params[layer.name]]

    def _laid_out(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=self.memory_format) if x.dim() == 4 else x

    def _is_frozen(self, layer: LayerParameter) -> bool:
        settings = layer.batch_norm_param
        is_set = settings.HasField("use_global_stats")
        return bool(settings.use_global_stats) if is_set else not self.training

    def _folded(self, step: Sequence[LayerParameter]) -> list[Tensor]:
        first, *rest = step
        if not rest:
            return self.params[first.name]
        if first.type == "BatchNorm":
            return self.params[rest[0].name]
        kernel, *bias = self.params[first.name]
        gain, *shift = self.params[rest[-1].name]
        offset = sum(bias)
        if rest[0].type == "BatchNorm":
            mean, variance, count = self.params[rest[0].name]
            gain = gain * torch.rsqrt(variance / count + rest[0].batch_norm_param.eps)
            offset = offset - mean / count
        return [kernel * gain[:, None, None, None], offset * gain + sum(shift)]

    def _run(
        self, layer: LayerParameter, inputs: list[Tensor], weights: list[Tensor]
    ) -> Sequence[Tensor]:
        x = inputs[0]
        if layer.type == "Tokens":
            return [self._tokens(x, *weights)]
        if x.dim() == 3 and layer.type != "Eltwise":
            return [_run_on_tokens(layer, inputs, weights)]
        match layer.type:
            case "Convolution" | "DeformableConvolution":
                return [self._convolve(layer, inputs, weights)]
            case "BatchNorm":
                gamma, beta = weights
                eps = layer.batch_norm_param.eps
                return [F.batch_norm(x, None, None, gamma, beta, training=True, eps=eps)]
            case "ReLU":
                return [x.relu_()]
            case "Dropout":
                return [F.dropout(x, layer.dropout_param.dropout_ratio, self.training)]
            case "Eltwise":
                # No later layer reads the last term, so the sum can take its place.
                for term in inputs[:-1]:
                    inputs[-1].add_(term)
                return inputs[-1:]
            case "Concat":
                return [torch.cat([self._laid_out(part.to(x.dtype)) for part in inputs], 1)]
            case "Pooling":
                pool = layer.pooling_param
                window = pool.kernel_size, pool.stride, pool.pad
                ceil = pool.round_mode == PoolingParameter.CEIL
                if len(layer.top) == 2:
                    return F.max_pool2d(x, *window, ceil_mode=ceil, return_indices=True)
                return [F.max_pool2d(x, *window, ceil_mode=ceil)]
            case "Unpooling":
                return [F.max_unpool2d(x, inputs[1], (2, 2), output_size=inputs[2].shape[2:])]
            case "PyramidPooling":
                return [F.adaptive_avg_pool2d(x, bins) for bins in layer.pyramid_pooling_param.bins]
            case "Resize":
                resize = layer.resize_param
                size = list(inputs[1].shape[2:]) if inputs[1:] else [resize.height, resize.width]
                if unit := resize.multiple_of:
                    size = [max(1, (side + unit // 2) // unit) * unit for side in x.shape[2:]]
                if resize.mode == ResizeParameter.NEAREST:
                    return [F.interpolate(x, size, mode="nearest-exact")]
                return [F.interpolate(x, size, mode="bilinear", align_corners=resize.align_corners)]
            case "PairInteraction":
                return [torch.lerp(x, inputs[1], inputs[2].reshape(-1, 1, 1, 1).to(x.dtype))]
            case "Softmax":
                return [x.softmax(1)]
            case "SoftmaxWithLoss":
                # One row a pixel: a view of channels-last scores, and the fastest form of the loss.
                rows, labels = x.permute(0, 2, 3, 1).flatten(0, 2), inputs[1].long().flatten()
                return [F.cross_entropy(rows, labels, ignore_index=layer.loss_param.ignore_label)]
        raise NotImplementedError(layer.type)

    def _tokens(self, patches: Tensor, token: Tensor, positions: Tensor) -> Tensor:
        """Batch x tokens x channels. The embedding does not learn, so it is resized only once."""
        size = patches.shape[2:]
        if size not in self._positions:
            grid = positions.permute(2, 0, 1)[None]
            self._positions[size] = F.interpolate(grid, size, mode="bicubic")
        tokens = (patches + self._positions[size]).flatten(2).transpose(1, 2)
        return torch.cat([token.expand(len(tokens), 1, -1), tokens], 1)

    def _convolve(
        self, layer: LayerParameter, inputs: list[Tensor], weights: list[Tensor]
    ) -> Tensor:
        conv = layer.convolution_param
        geometry = (conv.stride or [1])[0], (conv.pad or [0])[0], (conv.dilation or [1])[0]
        x, kernel, bias = inputs[0], weights[0], (weights[1] if weights[1:] else None)
        if layer.type == "Convolution":
            return F.conv2d(x, kernel, bias, *geometry)
        with torch.autocast(x.device.type, enabled=False):  # It has no bf16 kernel.
            y = deform_conv2d(
                x.to(kernel.dtype), inputs[1].to(kernel.dtype), kernel, bias, *geometry
            )
        return self._laid_out(y.to(inputs[1].dtype))


def _run_on_tokens(layer: LayerParameter, inputs: list[Tensor], weights: list[Tensor]) -> Tensor:
    x = inputs[0]
    match layer.type:
        case "Convolution":
            return F.linear(x, weights[0].flatten(1), weights[1])
        case "LayerNorm":
            return F.layer_norm(x, x.shape[2:], weights[0], weights[1], layer.layer_norm_param.eps)
        case "GELU":
            return F.gelu(x)
        case "Attention":
            parts = x.reshape(*x.shape[:2], 3, layer.attention_param.heads, -1)
            query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
            return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        case "TokenMap":
            return x[:, 1:].reshape(len(x), *inputs[1].shape[2:], -1).permute(0, 3, 1, 2)
    raise NotImplementedError(layer.type)

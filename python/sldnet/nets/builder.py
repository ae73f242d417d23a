"""The blocks that every backbone is made of, with their fillers, rates and shared names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from caffe import NetSpec
from caffe import layers as L
from caffe.net_spec import Top
from caffe.proto.caffe_pb2 import PoolingParameter

Filler = Mapping[str, object]

BEFORE_RELU: Filler = {"type": "msra"}
LINEAR: Filler = {"type": "xavier"}
NEAR_ZERO: Filler = {"type": "gaussian", "std": 0.01}

# "After pool3": a 3x3 encoder convolution is deformable once its input is this coarse.
DEFORMABLE_FROM_STRIDE = 8


class ConvNet:
    """What the convolutional backbones have in common."""

    depth = 5  # The stages conv1 to conv5.
    grid = 8


@dataclass(frozen=True)
class Rates:
    """Learning rates, as multiples of the solver's, which is the trunk's."""

    head: float = 1.0
    # Adam ignores a gradient's scale, so only a lower rate keeps the offsets on the map.
    offsets: float = 0.1
    # This many stages (conv1 to conv5, or a transformer's blocks) do not learn, from the first on.
    frozen_stages: int = 0
    # Each stage's rate is this times the next one's.
    depth_decay: float = 1.0


@dataclass(frozen=True)
class Builder:
    """Adds named layers to a NetSpec, in the order of the calls.

    That order matters: the engine fuses only layers that follow one another.
    """

    spec: NetSpec = field(default_factory=NetSpec)
    rates: Rates = Rates()
    deformable: bool = False
    batch_size: int = 1
    # Names the parameters, so that a second stream can share them.
    shared: bool = False
    # Begins the names of the second stream's layers, but not of its parameters.
    prefix: str = ""
    # Whether a decoder will follow this stream's encoder.
    decoded: bool = True
    rate: float = 1.0

    def for_stage(self, stage: int, depth: int = ConvNet.depth) -> Self:
        if stage > self.rates.frozen_stages:
            return replace(self, rate=self.rates.depth_decay ** (depth - stage))
        # Offsets that cannot learn would stay zero, which is a plain convolution.
        return replace(self, rate=0.0, deformable=False)

    def for_head(self) -> Self:
        return replace(self, rate=self.rates.head)

    def add(self, name: str, top: Top) -> Top:
        self.spec[self.prefix + name] = top
        return top

    def blob(self, name: str) -> Top:
        return self.spec[self.prefix + name]

    def conv(
        self,
        name: str,
        x: Top,
        channels: int,
        kernel: int = 3,
        *,
        stride: int = 1,
        dilation: int = 1,
        pad: bool = True,
        bias: bool = True,
        filler: Filler = BEFORE_RELU,
        input_stride: int = 1,
    ) -> Top:
        """`input_stride` is the distance between x's pixels on the photo."""
        geometry = {"kernel_size": kernel}
        if kernel > 1 and pad:
            geometry["pad"] = kernel // 2 * dilation
        if kernel > 1 and dilation > 1:
            geometry["dilation"] = dilation
        if stride > 1:
            geometry["stride"] = stride
        settings = {"num_output": channels, "weight_filler": dict(filler), **geometry}
        if not bias:
            settings["bias_term"] = False
        params = self.params(name, ["weight", "bias"] if bias else ["weight"])
        if not (self.deformable and kernel == 3 and input_stride >= DEFORMABLE_FROM_STRIDE):
            return self.add(name, L.Convolution(x, convolution_param=settings, **params))

        # No filler, so the offsets start at zero.
        slow = replace(self, rate=self.rates.offsets)
        offset = L.Convolution(
            x,
            convolution_param={"num_output": 2 * kernel * kernel, **geometry},
            **slow.params(f"{name}/offset", ["weight", "bias"], decay=False),
        )
        self.add(f"{name}/offset", offset)
        deformed = L.DeformableConvolution(x, offset, convolution_param=settings, **params)
        return self.add(name, deformed)

    def conv_relu(self, name: str, x: Top, channels: int, kernel: int = 3, **options: Any) -> Top:
        return self.relu(name, self.conv(name, x, channels, kernel, **options))

    def conv_norm(
        self,
        name: str,
        x: Top,
        channels: int,
        kernel: int = 3,
        *,
        live: bool = False,
        **options: Any,
    ) -> Top:
        """Convolution, BatchNorm and Scale. The statistics are frozen, unless `live`."""
        x = self.conv(name, x, channels, kernel, bias=False, **options)
        if not live:
            statistics: dict[str, object] = {"use_global_stats": True}
        elif self.batch_size == 1:
            # The net only ever sees each photo's own statistics, so it gets them when deployed.
            statistics = {"use_global_stats": False}
        else:
            # Caffe's default averages over 1000 passes, which lags far behind the weights.
            statistics = {"moving_average_fraction": 0.95}
        # Unless they are listed, to be shared, Caffe itself keeps the solver off these blobs.
        blobs = ["mean", "variance", "count"]
        params = replace(self, rate=0.0).params(f"{name}/bn", blobs) if self.shared else {}
        x = self.add(f"{name}/bn", L.BatchNorm(x, in_place=True, **statistics, **params))
        params = self.params(f"{name}/scale", ["gamma", "beta"])
        return self.add(f"{name}/scale", L.Scale(x, in_place=True, bias_term=True, **params))

    def conv_norm_relu(
        self, name: str, x: Top, channels: int, kernel: int = 3, **options: Any
    ) -> Top:
        return self.relu(name, self.conv_norm(name, x, channels, kernel, **options))

    def layer_norm(self, name: str, x: Top) -> Top:
        return self.add(name, L.LayerNorm(x, **self.params(name, ["gamma", "beta"])))

    def classifier(self, name: str, x: Top, label_count: int, kernel: int = 1) -> Top:
        """Scores that start out nearly equal."""
        return self.conv(name, x, label_count, kernel, filler=NEAR_ZERO)

    def relu(self, name: str, x: Top) -> Top:
        return self.add(f"{name}/relu", L.ReLU(x, in_place=True))

    def dropout(self, name: str, x: Top, ratio: float) -> Top:
        return self.add(f"{name}/dropout", L.Dropout(x, in_place=True, dropout_ratio=ratio))

    def sum_relu(self, name: str, *terms: Top) -> Top:
        return self.relu(name, self.add(name, L.Eltwise(*terms)))

    def pool(self, name: str, x: Top, stride: int = 2) -> Top:
        """3x3 max pooling. It rounds down, as PyTorch does, so its grid is a convolution's."""
        floor = PoolingParameter.FLOOR
        return self.add(name, L.Pooling(x, kernel_size=3, stride=stride, pad=1, round_mode=floor))

    def params(self, layer: str, blobs: list[str], *, decay: bool = True) -> dict[str, object]:
        """A layer's `param` argument. Only weights decay, and only where `decay` says so."""
        specs = []
        for blob in blobs:
            spec: dict[str, object] = {"name": f"{layer}.{blob}"} if self.shared else {}
            if self.rate != 1:
                spec["lr_mult"] = self.rate
            if not (decay and self.rate and blob == "weight"):
                spec["decay_mult"] = 0
            specs.append(spec)
        return {"param": specs} if any(specs) else {}

"""PSPNet (Zhao et al., 2017) on a dilated ResNet, with the layer names of its authors' model."""

from dataclasses import dataclass

from caffe import layers as L
from caffe.net_spec import Top

from sldnet.nets.builder import LINEAR, NEAR_ZERO, Builder, ConvNet
from sldnet.nets.pruning import SCORE

BINS = (6, 3, 2, 1)


def with_pyramid(builder: Builder, features: Top, width: int, *, original: bool = False) -> Top:
    """A map, and beside it what its averages over coarser and coarser grids say."""
    unit = builder.conv_norm_relu if original else builder.conv_relu
    names = [f"conv5_3_pool{bins}" if original else f"pyramid{bins}" for bins in BINS]
    pools = L.PyramidPooling(
        features, name=f"{builder.prefix}pyramid", bins=list(BINS), ntop=len(BINS)
    )
    levels = [
        unit(f"{name}_conv", builder.add(name, pool), width, 1)
        for name, pool in zip(names, pools, strict=True)
    ]
    resized = [
        builder.add(f"{name}_interp", L.Resize(level, features, align_corners=True))
        for name, level in zip(names, levels, strict=True)
    ]
    return builder.add("pyramid_concat", L.Concat(features, *resized))


@dataclass(frozen=True)
class PSPNet(ConvNet):
    # Residual blocks in the stages conv2 to conv5.
    blocks: tuple[int, ...]
    bottleneck: bool
    checkpoint: str | None
    # Past this stride, stages dilate instead.
    output_stride: int = 8
    bin_width: int = 512
    head_width: int = 512
    interaction_width: int = 256
    # (stage, width), coarse to fine: earlier stages that sharpen the head's map.
    skips: tuple[tuple[int, int], ...] = ()
    # Live BatchNorm after the head's 3x3 convolutions, without which high rates kill channels.
    live_head: bool = False
    # The authors' own net: a deep stem, strides in the 1x1 layers, and BatchNorm in the head.
    original: bool = False

    def encode(self, builder: Builder, photo: Top) -> list[Top]:
        x = self._stem(builder.for_stage(1), photo)
        stages, total_stride, dilation = [x], 4, 1
        for stage, count in enumerate(self.blocks, start=2):
            stride, first_dilation = (1 if stage == 2 else 2), dilation
            if total_stride * stride > self.output_stride:
                stride, dilation = 1, dilation * stride
            for block in range(1, count + 1):
                name, width, first = f"conv{stage}_{block}", 16 << stage, block == 1
                x = self._block(
                    builder.for_stage(stage),
                    name,
                    x,
                    width,
                    project=first and (self.bottleneck or stage > 2),
                    stride=stride if first else 1,
                    input_stride=total_stride,
                    # The layer that lost its stride still reads its input at the old spacing.
                    dilations=(
                        first_dilation if first and not self.original else dilation,
                        dilation,
                    ),
                )
                total_stride *= stride if first else 1
            stages.append(x)
        return stages

    def decode(self, builder: Builder, photo: Top, stages: list[Top], label_count: int) -> Top:
        x = with_pyramid(builder, stages[-1], self.bin_width, original=self.original)
        x = builder.dropout("conv5_4", self._head_conv(builder, "conv5_4", x, self.head_width), 0.1)
        for stage, width in self.skips:
            x = self._sharpen(builder, f"skip{stage}", x, stages[stage - 1], width)
        return builder.classifier(SCORE, x, label_count)

    def _stem(self, builder: Builder, photo: Top) -> Top:
        if not self.original:
            return builder.pool("pool1", builder.conv_norm_relu("conv1", photo, 64, 7, stride=2))
        x = builder.conv_norm_relu("conv1_1_3x3_s2", photo, 64, stride=2)
        x = builder.conv_norm_relu("conv1_2_3x3", x, 64)
        x = builder.conv_norm_relu("conv1_3_3x3", x, 128)
        return builder.pool("pool1_3x3_s2", x)

    def _block(
        self,
        builder: Builder,
        name: str,
        x: Top,
        width: int,
        *,
        project: bool,
        stride: int,
        input_stride: int,
        dilations: tuple[int, int],
    ) -> Top:
        channels = 4 * width if self.bottleneck else width
        shortcut = x
        if project:
            shortcut = builder.conv_norm(f"{name}_1x1_proj", x, channels, 1, stride=stride)
        if self.bottleneck:
            early, late = (stride, 1) if self.original else (1, stride)
            x = builder.conv_norm_relu(f"{name}_1x1_reduce", x, width, 1, stride=early)
            x = builder.conv_norm_relu(
                f"{name}_3x3",
                x,
                width,
                stride=late,
                dilation=dilations[0],
                input_stride=input_stride * early,
            )
            x = builder.conv_norm(f"{name}_1x1_increase", x, channels, 1)
        else:
            x = builder.conv_norm_relu(
                f"{name}_3x3a",
                x,
                width,
                stride=stride,
                dilation=dilations[0],
                input_stride=input_stride,
            )
            x = builder.conv_norm(
                f"{name}_3x3b", x, width, dilation=dilations[1], input_stride=input_stride * stride
            )
        return builder.sum_relu(name, shortcut, x)

    def _head_conv(self, builder: Builder, name: str, x: Top, width: int) -> Top:
        if self.original or self.live_head:
            return builder.conv_norm_relu(name, x, width, live=self.live_head)
        return builder.conv_relu(name, x, width)

    def _sharpen(self, builder: Builder, name: str, coarse: Top, fine: Top, width: int) -> Top:
        coarse = builder.conv(f"{name}_coarse", coarse, width, 1, filler=LINEAR)
        coarse = builder.add(f"{name}_interp", L.Resize(coarse, fine))
        # Early stages are several times as loud as the head, so they start turned down.
        fine = builder.conv(f"{name}_fine", fine, width, 1, filler=NEAR_ZERO)
        return self._head_conv(builder, f"{name}_3x3", builder.sum_relu(name, coarse, fine), width)

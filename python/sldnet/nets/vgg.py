"""The two backbones on VGG-16, with the layer names of their authors' models."""

from dataclasses import dataclass

from caffe import layers as L
from caffe.net_spec import Top

from sldnet.nets.builder import Builder, ConvNet
from sldnet.nets.pruning import SCORE

# Convolutions and their width, in the stages conv1 to conv5.
VGG16 = ((2, 64), (2, 128), (3, 256), (3, 512), (3, 512))


@dataclass(frozen=True)
class DeepLab(ConvNet):
    """DeepLabv2 (Chen et al., 2018): stride 8, under atrous spatial pyramid pooling."""

    checkpoint: str | None
    dilations: tuple[int, ...] = (6, 12, 18, 24)
    head_width: int = 1024
    interaction_width: int = 256

    def encode(self, builder: Builder, photo: Top) -> list[Top]:
        x, stages = photo, []
        for stage, (count, width) in enumerate(VGG16, start=1):
            for index in range(1, count + 1):
                x = builder.for_stage(stage).conv_relu(
                    f"conv{stage}_{index}",
                    x,
                    width,
                    dilation=2 if stage == 5 else 1,
                    input_stride=min(2 ** (stage - 1), 8),
                )
            x = builder.pool(f"pool{stage}", x, stride=2 if stage <= 3 else 1)
            stages.append(x)
        return stages

    def decode(self, builder: Builder, photo: Top, stages: list[Top], label_count: int) -> Top:
        branches = []
        for branch, dilation in enumerate(self.dilations, start=1):
            fc6, fc7 = f"fc6_{branch}", f"fc7_{branch}"
            x = builder.conv_relu(fc6, stages[-1], self.head_width, dilation=dilation)
            x = builder.conv_relu(fc7, builder.dropout(fc6, x, 0.5), self.head_width, 1)
            x = builder.dropout(fc7, x, 0.5)
            branches.append(builder.classifier(f"{SCORE}_{branch}", x, label_count))
        return builder.add(SCORE, L.Eltwise(*branches))


@dataclass(frozen=True)
class SegNet(ConvNet):
    """SegNet (Badrinarayanan et al., 2017): the decoder unpools by the encoder's indices."""

    checkpoint: str | None = None
    interaction_width: int = 256

    def encode(self, builder: Builder, photo: Top) -> list[Top]:
        x, stages = photo, []
        for stage, (count, width) in enumerate(VGG16, start=1):
            for index in range(1, count + 1):
                x = builder.for_stage(stage).conv_norm_relu(
                    f"conv{stage}_{index}", x, width, live=True, input_stride=2 ** (stage - 1)
                )
            if builder.decoded:
                x, indices = L.Pooling(x, kernel_size=2, stride=2, ntop=2)
                builder.add(f"pool{stage}", x)
                builder.add(f"pool{stage}_mask", indices)
            else:
                x = builder.add(f"pool{stage}", L.Pooling(x, kernel_size=2, stride=2))
            stages.append(x)
        return stages

    def decode(self, builder: Builder, photo: Top, stages: list[Top], label_count: int) -> Top:
        x = stages[-1]
        for stage, (count, width) in reversed(list(enumerate(VGG16, start=1))):
            # Pooling rounds odd sizes up, so only its input knows the size to return to.
            indices = builder.blob(f"pool{stage}_mask")
            unpooled = builder.blob(f"conv{stage}_{count}/relu")
            x = builder.add(f"upsample{stage}", L.Unpooling(x, indices, unpooled))
            for index in range(count, 1, -1):
                x = builder.conv_norm_relu(f"conv{stage}_{index}_D", x, width, live=True)
            if stage > 1:
                _, narrower = VGG16[stage - 2]
                x = builder.conv_norm_relu(f"conv{stage}_1_D", x, narrower, live=True)
        return builder.classifier(SCORE, x, label_count, kernel=3)

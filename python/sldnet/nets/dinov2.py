"""DINOv2 (Oquab et al., 2023), a vision transformer, under a small convolutional head.

Tokens are a map one pixel high, so each linear layer is a 1x1 convolution.
"""

from dataclasses import dataclass, replace

from caffe import layers as L
from caffe.net_spec import Top

from sldnet.nets.builder import LINEAR, NEAR_ZERO, Builder
from sldnet.nets.pruning import SCORE


@dataclass(frozen=True)
class DINOv2:
    checkpoint: str | None
    width: int = 384
    heads: int = 6
    grid: int = 14  # The side of a patch.
    position_grid: int = 37
    # The blocks whose tokens the neck reads. The trunk ends with the last.
    taps: tuple[int, ...] = (6, 9, 12)
    neck_width: int = 256
    neck_blocks: int = 1  # Residual 3x3 convolutions: the deformable ones.
    interaction_width: int = 128
    # Convolutions on the photo, each of stride 2, that give the head its edges.
    detail_widths: tuple[int, ...] = (24, 48)
    head_width: int = 96

    @property
    def depth(self) -> int:
        return max(self.taps)

    def encode(self, builder: Builder, photo: Top) -> list[Top]:
        """Each block's tokens, and last the neck's map."""
        patches, x = self._embed(builder.for_stage(1, self.depth), photo)
        blocks = []
        for block in range(1, self.depth + 1):
            x = self._block(builder.for_stage(block, self.depth), f"block{block}", x)
            blocks.append(x)
        return [*blocks, self._neck(builder.for_head(), blocks, patches)]

    def decode(self, builder: Builder, photo: Top, stages: list[Top], label_count: int) -> Top:
        x = builder.conv_relu("head_1x1", stages[-1], self.head_width, 1)
        detail = photo
        for index, width in enumerate(self.detail_widths, start=1):
            detail = builder.conv_relu(f"detail{index}", detail, width, stride=2)
        x = builder.add("head_interp", L.Resize(x, detail))
        x = builder.add("head_concat", L.Concat(x, detail))
        x = builder.conv_relu("head_3x3", x, self.head_width)
        fine = builder.classifier(f"{SCORE}_fine", x, label_count)
        # Rare labels are learnt several times sooner straight from the neck than through the head.
        coarse = builder.classifier(f"{SCORE}_coarse", stages[-1], label_count)
        coarse = builder.add("coarse_interp", L.Resize(coarse, fine))
        return builder.add(SCORE, L.Eltwise(fine, coarse))

    def _embed(self, builder: Builder, photo: Top) -> tuple[Top, Top]:
        x = builder.add("whole_patches", L.Resize(photo, multiple_of=self.grid))
        patches = builder.conv("patches", x, self.width, self.grid, stride=self.grid, pad=False)
        fixed = replace(builder, rate=0.0).params("tokens", ["class", "positions"])
        return patches, builder.add("tokens", L.Tokens(patches, grid=self.position_grid, **fixed))

    def _block(self, builder: Builder, name: str, x: Top) -> Top:
        y = builder.layer_norm(f"{name}_norm1", x)
        y = builder.conv(f"{name}_qkv", y, 3 * self.width, 1, filler=NEAR_ZERO)
        y = builder.add(f"{name}_attention", L.Attention(y, heads=self.heads))
        x = builder.add(f"{name}_attended", L.Eltwise(x, self._scaled(builder, f"{name}_proj", y)))
        y = builder.layer_norm(f"{name}_norm2", x)
        y = builder.conv(f"{name}_fc1", y, 4 * self.width, 1, filler=NEAR_ZERO)
        y = builder.add(f"{name}_gelu", L.GELU(y))
        return builder.add(name, L.Eltwise(x, self._scaled(builder, f"{name}_fc2", y)))

    def _scaled(self, builder: Builder, name: str, x: Top) -> Top:
        """A linear layer and its LayerScale."""
        x = builder.conv(name, x, self.width, 1, filler=NEAR_ZERO)
        params = builder.params(f"{name}/scale", ["gamma"])
        return builder.add(f"{name}/scale", L.Scale(x, in_place=True, **params))

    def _neck(self, builder: Builder, blocks: list[Top], patches: Top) -> Top:
        maps = []
        for tap in self.taps:
            tokens = builder.layer_norm(f"tap{tap}_norm", blocks[tap - 1])
            maps.append(builder.add(f"tap{tap}", L.TokenMap(tokens, patches)))
        x = builder.add("taps", L.Concat(*maps)) if len(maps) > 1 else maps[0]
        x = builder.conv_relu("neck", x, self.neck_width, 1, filler=LINEAR)
        for block in range(1, self.neck_blocks + 1):
            y = builder.conv(
                f"neck{block}_3x3", x, self.neck_width, filler=NEAR_ZERO, input_stride=self.grid
            )
            x = builder.sum_relu(f"neck{block}", x, y)
        return x

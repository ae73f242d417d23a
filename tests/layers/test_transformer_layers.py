import caffe
import pytest
import torch
import torch.nn.functional as F
from harness import assert_close, assert_matches_torch, build, layer, needs_bf16, noise
from hypothesis import given, settings
from hypothesis import strategies as st

sizes = st.tuples(st.integers(1, 20), st.integers(1, 20))
TOKENS = layer("Tokens", "x", "t", "tokens_param { grid: 7 }")


@settings(max_examples=15)
@given(st.integers(3, 100), sizes)
def test_layer_norm(channels, size):
    def reference(x, scale, shift):
        return F.layer_norm(x.movedim(1, -1), [channels], scale, shift, 1e-6).movedim(-1, 1)

    net = build(layer("LayerNorm", "x", "y"), {"x": 5 + noise(2, channels, *size)})
    assert_matches_torch(net, reference, tolerance=1e-4)


@pytest.mark.parametrize("spread", [0.01, 1, 30])
def test_gelu(spread):
    net = build(layer("GELU", "x", "y"), {"x": spread * noise(2, 37, 11, 9)})
    assert_matches_torch(net, F.gelu, tolerance=2e-6)


def check_attention(heads, width, size, compute, tolerance):
    def reference(x):
        parts = x.view(2, 3, heads, width, -1).transpose(-1, -2).unbind(1)
        return F.scaled_dot_product_attention(*parts).transpose(-1, -2).reshape(2, -1, *size)

    text = layer("Attention", "x", "y", f"attention_param {{ heads: {heads} }}")
    inputs = {"x": noise(2, 3 * heads * width, *size)}
    net = build(text, inputs, compute)
    assert_matches_torch(net, reference, tolerance)
    assert_close(build(text, inputs, compute, backward=False).forward()["y"], net.blobs["y"].data)


@settings(max_examples=20)
@given(st.integers(1, 3), st.integers(1, 40), sizes)
def test_attention(heads, width, size):
    check_attention(heads, width, size, "", 2e-5)


@needs_bf16
def test_attention_in_bf16():
    check_attention(3, 64, (1, 301), "precision: BF16", 1e-2)


@settings(max_examples=15)
@given(sizes)
def test_tokens_resize_their_embedding(size):
    def reference(x, class_token, embedding):
        patches = x + F.interpolate(embedding.movedim(-1, 0)[None], size, mode="bicubic")
        return torch.cat([class_token.expand(2, -1)[..., None], patches.flatten(2)], 2)[:, :, None]

    net = build(TOKENS, {"x": noise(2, 5, 3, 3)})
    net.forward()
    net.blobs["x"].reshape(2, 5, *size)
    net.blobs["x"].data[...] = noise(2, 5, *size)
    assert_matches_torch(net, reference)


def test_token_map():
    inputs = {"t": noise(2, 5, 1, 13), "like": noise(1, 1, 4, 3)}
    net = build(layer("TokenMap", "t like", "y"), inputs)
    assert_matches_torch(net, lambda t, like: t[..., 1:].reshape(2, 5, 4, 3))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (layer("Attention", "x", "y", "attention_param { heads: 4 }"), "cannot cut 6 channels"),
        (layer("Tokens", "x", "y"), "needs the 'grid'"),
        (layer("TokenMap", "x x", "y"), "has 12 tokens for a class token and a map of 4 x 3"),
    ],
)
def test_mistakes_are_named(layers, message):
    with pytest.raises(caffe.Error, match=message):
        build(layers, {"x": noise(1, 6, 4, 3)})

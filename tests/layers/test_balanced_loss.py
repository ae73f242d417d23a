import caffe
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import assert_close, build, layer, noise
from hypothesis import given, settings
from hypothesis import strategies as st

sizes = st.tuples(st.integers(1, 45), st.integers(1, 45))


def loss_net(scores, labels, options="", weight=1):
    options = f"balanced_loss_param {{ {options} }} loss_param {{ ignore_label: 255 }}"
    text = layer("BalancedLoss", "scores labels", "loss", f"{options} loss_weight: {weight}")
    return build(text, {"scores": scores, "labels": labels})


def random_labels(count, *shape):
    return np.random.default_rng(0).choice([*range(count), 255], (shape[0], 1, *shape[1:]))


def reference(scores, labels, weights, dice_weight):
    enlarged = F.interpolate(scores, labels.shape[2:], mode="bilinear")
    total = 0 * scores.sum()
    for logits, truth in zip(enlarged.flatten(2), labels.flatten(1), strict=True):
        logits, truth = logits.T[truth != 255], truth[truth != 255]
        if len(truth):
            p, wanted = logits.softmax(1), F.one_hot(truth, len(weights))
            dice = (2 * (p * wanted).sum(0) / (p + wanted).sum(0))[truth.unique()]
            total = (
                total + F.cross_entropy(logits, truth, weights) + dice_weight * (1 - dice).mean()
            )
    return total / len(scores)


@settings(max_examples=30)
@given(st.integers(2, 40), sizes, sizes, st.sampled_from([0, 0.7]))
def test_matches_torch(count, small, large, dice_weight):
    values, labels = 3 * noise(3, count, *small), random_labels(count, 3, *large)
    labels[2] = 255
    weights = 0.5 + np.abs(noise(count))
    options = f"label_weight: {weights.tolist()} dice_weight: {dice_weight}"
    net = loss_net(values, labels, options, weight=0.25)
    scores = torch.tensor(values).double().requires_grad_()
    expected = reference(scores, torch.tensor(labels), torch.tensor(weights).double(), dice_weight)
    (0.25 * expected).backward()
    assert float(net.forward()["loss"]) == pytest.approx(expected.item(), rel=1e-4)
    assert_close(net.backward()["scores"], scores.grad.numpy(), 1e-4)


def test_without_options_one_image_gets_the_softmax_loss():
    inputs = {"scores": noise(1, 5, 4, 7), "labels": random_labels(5, 1, 4, 7)}
    text = layer("SoftmaxWithLoss", "scores labels", "loss", "loss_param { ignore_label: 255 }")
    stock, ours = build(text, inputs, "engine: CAFFE"), loss_net(*inputs.values())
    assert_close(ours.forward()["loss"], stock.forward()["loss"])
    assert_close(ours.backward()["scores"], stock.backward()["scores"])


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.full((2, 1, 4, 4), 3), "", "got the label 3, but scores only labels 0 to 2"),
        (np.zeros((1, 1, 4, 4)), "", "one map of labels for each image"),
        (np.zeros((2, 1, 4, 4)), "label_weight: [1, 2]", "2 label weights for 3 labels"),
        (np.zeros((2, 1, 4, 4)), "label_weight: [1, 0, 2]", "label weights above 0"),
    ],
)
def test_mistakes_are_named(labels, options, message):
    with pytest.raises(caffe.Error, match=message):
        loss_net(noise(2, 3, 2, 2), labels, options).forward()

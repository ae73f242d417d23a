import caffe
import numpy as np
import pytest
from toy_training import net_of, random_samples, solver_of, training_net, write_pairs

# The loss is the sum of w * x, so each parameter's gradient is the input that we set.
LINEAR = """
    layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 40003 } } }
    layer { name: "learns" type: "InnerProduct" bottom: "x" top: "a" loss_weight: 1
        param { lr_mult: 2 decay_mult: 3 } inner_product_param {
            num_output: 1 bias_term: false weight_filler { type: "gaussian" } } }
    layer { name: "frozen" type: "InnerProduct" bottom: "x" top: "b" loss_weight: 1
        param { lr_mult: 0 } inner_product_param {
            num_output: 1 bias_term: false weight_filler { type: "gaussian" } } }"""


@pytest.mark.parametrize("decay", ["L2", "decoupled"])
@pytest.mark.parametrize("iter_size", [1, 3])
def test_adam_with_warm_up_matches_pytorch(tmp_path, decay, iter_size):
    torch = pytest.importorskip("torch")
    settings = {"regularization_type": decay, "iter_size": iter_size, "warmup_iter": 4}
    # The two add epsilon in different places, so it is kept out of the comparison.
    solver = caffe.get_solver(solver_of(net_of(LINEAR), tmp_path, delta=1e-20, **settings))
    frozen = solver.net.params["frozen"][0].data.copy()
    weights = torch.tensor(solver.net.params["learns"][0].data, dtype=torch.float64)
    adam = torch.optim.AdamW if decay == "decoupled" else torch.optim.Adam
    optimiser = adam([weights], weight_decay=0.03, eps=1e-20)
    rng = np.random.default_rng(0)
    for step in range(7):
        gradient = rng.normal(size=weights.shape).astype("f4")
        solver.net.blobs["x"].data[...] = gradient
        solver.step(1)
        weights.grad = torch.tensor(gradient, dtype=torch.float64)
        optimiser.param_groups[0]["lr"] = 0.02 * min(1, (step + 1) / 4)
        optimiser.step()
    np.testing.assert_allclose(solver.net.params["learns"][0].data, weights, atol=1e-5)
    np.testing.assert_array_equal(solver.net.params["frozen"][0].data, frozen)


def test_adam_keeps_l1_decay(tmp_path):
    solver = caffe.get_solver(solver_of(net_of(LINEAR), tmp_path, regularization_type="L1"))
    before = solver.net.params["learns"][0].data.copy()
    solver.step(1)
    expected = before - 0.02 * np.sign(before)
    np.testing.assert_allclose(solver.net.params["learns"][0].data, expected, atol=1e-5)


def test_single_steps_equal_one_long_step(tmp_path):
    net = training_net(write_pairs(tmp_path / "pairs", random_samples(5)))
    long, short = (caffe.get_solver(solver_of(net, tmp_path, average_loss=4)) for _ in range(2))
    long.step(9)
    losses = []
    for _ in range(9):
        short.step(1)
        losses.append(float(short.net.blobs["loss"].data))
        short.net.forward()  # As a validation might: it must not move the data or the dropout.
    assert short.smoothed_loss == long.smoothed_loss == pytest.approx(np.mean(losses[-4:]))
    for name in ["conv", "score"]:
        np.testing.assert_array_equal(short.net.params[name][0].data, long.net.params[name][0].data)


def test_iter_size_sees_the_samples_of_a_larger_batch(tmp_path):
    pairs = write_pairs(tmp_path / "pairs", random_samples(5))
    whole = caffe.get_solver(solver_of(training_net(pairs, batch=4), tmp_path))
    halves = caffe.get_solver(solver_of(training_net(pairs, batch=2), tmp_path, iter_size=2))
    whole.step(3)
    halves.step(3)
    np.testing.assert_array_equal(halves.net.blobs["data"].data, whole.net.blobs["data"].data[2:])


@pytest.mark.parametrize("shape", [(1, 3, 4, 5), (1, 3, 1, 1), (1, 1, 4, 5), (2, 3, 4, 5)])
def test_stock_scale_adds_to_its_gradient(shape):
    net = caffe.Net(
        net_of(f"""compute {{ engine: CAFFE }}
            layer {{ type: "Input" top: "x" input_param {{ shape {{ dim: {list(shape)} }} }} }}
            layer {{ name: "scale" type: "Scale" bottom: "x" top: "y" loss_weight: 1 }}"""),
        caffe.TRAIN,
    )
    x = np.random.default_rng(0).normal(size=shape)
    for passes in [1, 2]:
        net.forward(x=x)
        net.backward()
        expected = passes * x.sum(axis=(0, 2, 3))
        np.testing.assert_allclose(net.params["scale"][0].diff, expected, atol=1e-5)

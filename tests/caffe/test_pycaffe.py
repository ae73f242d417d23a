"""What our binding adds to pycaffe, and what upstream's own tests leave out."""

import gc
import subprocess
import sys
import threading
import weakref

import caffe
import numpy as np
import pytest
from toy_training import net_of, solver_of

NET = """
    layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 2 dim: 3 } } }
    layer { name: "y" type: "InnerProduct" bottom: "x" top: "y" loss_weight: 1
        inner_product_param { num_output: 4 weight_filler { type: "gaussian" } } }"""


class Doubles(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = 2 * bottom[0].data


def test_a_view_outlives_a_growing_reshape_and_its_net():
    net = caffe.Net(net_of(NET), caffe.TEST)
    view = net.blobs["x"].data
    view[...] = 7
    net.blobs["x"].reshape(1000, 3)
    net.forward()
    watcher = weakref.ref(net)
    del net
    gc.collect()
    assert watcher() is None
    assert view.tolist() == [[7] * 3] * 2


def test_a_net_round_trips_through_its_message_and_its_file(tmp_path):
    net = caffe.Net(net_of(NET), caffe.TEST)
    net.save(tmp_path / "größe.caffemodel")
    (tmp_path / "net.prototxt").write_text(NET)
    assert (tmp_path / "größe.caffemodel").read_bytes() == net.to_proto().SerializeToString()
    for copy in [
        caffe.Net(net.to_proto(), caffe.TEST),
        caffe.Net(net_of(NET), caffe.TEST, weights=net.to_proto()),
        caffe.Net(tmp_path / "net.prototxt", tmp_path / "größe.caffemodel", caffe.TEST),
    ]:
        np.testing.assert_array_equal(copy.params["y"][0].data, net.params["y"][0].data)


def test_failed_checks_raise():
    net = caffe.Net(net_of(NET), caffe.TEST)
    net.blobs["x"].reshape(2, 5)
    with pytest.raises(caffe.Error, match="Input size incompatible"):
        net.forward()
    with pytest.raises(caffe.Error, match="exceeds INT_MAX"):
        net.blobs["x"].reshape(2**20, 2**20)
    with pytest.raises(caffe.Error, match=r"Expected a caffe\.SolverParameter"):
        caffe.get_solver(net_of(NET))
    with pytest.raises(caffe.Error, match="No such file"):
        caffe.Net("none\udcff", caffe.TEST)


def test_python_layers_and_callbacks_run_on_another_thread(tmp_path):
    net = net_of(f"""{NET} layer {{ type: "Python" bottom: "x" top: "z"
        python_param {{ module: "{__name__}" layer: "Doubles" }} }}""")
    solver, calls = caffe.get_solver(solver_of(net, tmp_path)), []
    solver.net.blobs["x"].data[...] = 3
    solver.add_callback(lambda: calls.append("start"), lambda: calls.append("ready"))
    solver.net.after_forward(calls.append)
    thread = threading.Thread(target=solver.step, args=[1])
    thread.start()
    thread.join()
    assert calls == ["start", *range(len(solver.net.layers)), "ready"]
    assert (solver.net.blobs["z"].data == 6).all()


def test_memory_data_reads_the_caller_s_arrays():
    net = caffe.Net(
        net_of("""layer { type: "MemoryData" top: "x" top: "label"
            memory_data_param { batch_size: 2 channels: 1 height: 1 width: 3 } }"""),
        caffe.TEST,
    )
    net.set_input_arrays(np.arange(12, dtype="f4").reshape(4, 1, 1, 3), np.arange(4, dtype="f4"))
    net.forward()
    assert net.forward()["x"].ravel().tolist() == [6, 7, 8, 9, 10, 11]
    with pytest.raises(caffe.Error, match="N x 1 x 1 x 3"):
        net.set_input_arrays(np.zeros((2, 1, 3, 1), "f4"), np.zeros(2, "f4"))


def test_import_loads_no_image_library():
    script = "import caffe, sys; assert not {'scipy', 'skimage'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)

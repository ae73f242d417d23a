#include "binding.hpp"
#include "caffe/layers/memory_data_layer.hpp"
#include "caffe/util/upgrade_proto.hpp"
#include "solver/weights.hpp"

namespace pycaffe {
namespace {

using caffe::NetParameter;
using sldnet::Require;

// Moves the blobs out of `param`, since Net would copy and print them, and
// drops the fillers whose work they replace.
NetParameter TakeWeights(NetParameter* param) {
  NetParameter weights;
  for (caffe::LayerParameter& layer : *param->mutable_layer()) {
    if (layer.blobs().empty()) continue;
    caffe::LayerParameter* taken = weights.add_layer();
    taken->set_name(layer.name());
    taken->mutable_blobs()->Swap(layer.mutable_blobs());
    if (layer.has_convolution_param()) {
      layer.mutable_convolution_param()->clear_weight_filler();
    }
  }
  return weights;
}

void CopyFrom(Net& net, nb::handle weights) {
  if (IsMessage(weights)) {
    net.CopyTrainedLayersFrom(FromPython<NetParameter>(weights));
  } else {
    sldnet::Weights<float>::Load(ToPath(weights), sldnet::Fill::kSomeLayers,
                                 &net);
  }
}

void InitNet(Net* net, nb::handle network, int phase, int level,
             const std::optional<std::vector<std::string>>& stages,
             nb::handle weights) {
  Require(caffe::Phase_IsValid(phase), "The phase must be TRAIN or TEST.");
  NetParameter param;
  if (IsMessage(network)) {
    param = FromPython<NetParameter>(network);
    caffe::UpgradeNetAsNeeded("NetParameter", &param);
  } else {
    caffe::ReadNetParamsFromTextFileOrDie(ToPath(network), &param);
  }
  param.mutable_state()->set_phase(static_cast<caffe::Phase>(phase));
  param.mutable_state()->set_level(level);
  if (stages) {
    for (const auto& stage : *stages) param.mutable_state()->add_stage(stage);
  }
  const NetParameter carried = TakeWeights(&param);
  new (net) Net(param);
  try {
    net->CopyTrainedLayersFrom(carried);
    if (!weights.is_none()) CopyFrom(*net, weights);
  } catch (...) {
    net->~Net();  // nanobind destroys only what was built without an error.
    throw;
  }
}

nb::object ToProto(const Net& net) {
  NetParameter param;
  net.ToProto(&param);
  const std::string bytes = param.SerializeAsString();
  return nb::module_::import_("caffe.proto.caffe_pb2")
      .attr("NetParameter")
      .attr("FromString")(nb::bytes(bytes.data(), bytes.size()));
}

void Save(const Net& net, const Path& file) {
  sldnet::AtomicFiles files;
  sldnet::Weights<float>::Save(net, /*with_diffs=*/false, file, &files);
  files.Commit();
}

using Batch = nb::ndarray<float, nb::ndim<4>, nb::c_contig, nb::device::cpu>;

void SetInputArrays(Net& net, Batch data, Batch labels) {
  auto* layer =
      dynamic_cast<caffe::MemoryDataLayer<float>*>(net.layers().at(0).get());
  Require(layer, "set_input_arrays needs MemoryData as the first layer.");
  Require(data.shape(1) == layer->channels() &&
              data.shape(2) == layer->height() &&
              data.shape(3) == layer->width(),
          "The data array must be N x ", layer->channels(), " x ",
          layer->height(), " x ", layer->width(), ".");
  Require(labels.shape(0) == data.shape(0) && labels.size() == data.shape(0),
          "The labels array must hold one value for each sample.");
  layer->Reset(data.data(), labels.data(), data.shape(0));
}

class LayerCallback : public Net::Callback {
 public:
  explicit LayerCallback(nb::handle function)
      : function_(nb::borrow(function)) {}

 protected:
  void run(int layer) override {
    const nb::gil_scoped_acquire gil;
    function_(layer);
  }

 private:
  nb::object function_;
};

// Net never frees a callback.
template <void (Net::*add)(Net::Callback*)>
void AddLayerCallback(Net& net, nb::callable function) {
  (net.*add)(new LayerCallback(function));
}

}  // namespace

void BindNet(nb::module_& module) {
  // caffe/pycaffe.py builds the public methods on those with an underscore.
  nb::class_<Net>(module, "Net", nb::dynamic_attr(),
                  nb::is_weak_referenceable())
      .def("__init__", &InitNet, "network_file"_a, "phase"_a, "level"_a = 0,
           "stages"_a = nb::none(), "weights"_a = nb::none())
      .def("__init__",
           [](Net* net, nb::handle network, nb::handle weights, int phase) {
             InitNet(net, network, phase, 0, std::nullopt, weights);
           })
      .def("_forward", &Net::ForwardFromTo, WithoutGil())
      .def("_backward", &Net::BackwardFromTo, WithoutGil())
      .def("_bottom_ids", &Net::bottom_ids)
      .def("_top_ids", &Net::top_ids)
      .def("_set_input_arrays", &SetInputArrays, "data"_a.noconvert(),
           "labels"_a.noconvert(), nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 3>())
      // A reference would tie the net to the blobs that pycaffe.py caches in
      // it.
      .def_prop_ro("_blobs", &Net::blobs, nb::rv_policy::copy)
      .def_prop_ro("_blob_loss_weights", &Net::blob_loss_weights)
      .def_prop_ro("_blob_names", &Net::blob_names)
      .def_prop_ro("_layer_names", &Net::layer_names)
      .def_prop_ro("_inputs", &Net::input_blob_indices)
      .def_prop_ro("_outputs", &Net::output_blob_indices)
      .def_prop_ro("layers", &Net::layers, nb::rv_policy::copy)
      .def("reshape", &Net::Reshape)
      .def("clear_param_diffs", &Net::ClearParamDiffs)
      .def("copy_from", &CopyFrom)
      .def("share_with", &Net::ShareTrainedLayersWith)
      .def("to_proto", &ToProto)
      .def("save", &Save)
      .def("save_hdf5", [](Net& net, const Path& file) { net.ToHDF5(file); })
      .def("load_hdf5",
           [](Net& net, const Path& file) {
             net.CopyTrainedLayersFromHDF5(file);
           })
      .def("before_forward", &AddLayerCallback<&Net::add_before_forward>)
      .def("after_forward", &AddLayerCallback<&Net::add_after_forward>)
      .def("before_backward", &AddLayerCallback<&Net::add_before_backward>)
      .def("after_backward", &AddLayerCallback<&Net::add_after_backward>);
}

}  // namespace pycaffe

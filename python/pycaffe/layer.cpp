#include "binding.hpp"
#include "caffe/layer_factory.hpp"
#include "pair_data_layer.hpp"

namespace pycaffe {
namespace {

using Blobs = std::vector<Blob*>;

// The C++ half of a subclass of caffe.Layer. It lives inside the Python object.
class PythonLayer : public Layer {
 public:
  explicit PythonLayer(const caffe::LayerParameter& param) : Layer(param) {}

  const char* type() const override { return "Python"; }

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override {
    const nb::gil_scoped_acquire gil;
    self().attr("param_str") = layer_param_.python_param().param_str();
    self().attr("phase") = static_cast<int>(phase_);
    Call("setup", bottom, top);
  }

  void Reshape(const Blobs& bottom, const Blobs& top) override {
    Call("reshape", bottom, top);
  }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override {
    Call("forward", bottom, top);
  }

  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override {
    Call("backward", top, propagate_down, bottom);
  }

 private:
  nb::object self() { return nb::find(static_cast<Layer*>(this)); }

  template <typename... Arguments>
  void Call(const char* method, const Arguments&... arguments) {
    const nb::gil_scoped_acquire gil;
    self().attr(method)(nb::cast(arguments, nb::rv_policy::reference)...);
  }
};

boost::shared_ptr<Layer> CreatePythonLayer(const caffe::LayerParameter& param) {
  const nb::gil_scoped_acquire gil;
  const auto module =
      nb::module_::import_(param.python_param().module().c_str());
  return nb::cast<boost::shared_ptr<Layer>>(
      module.attr(param.python_param().layer().c_str())(param));
}

// A Python layer that does not override `method` has nothing to do in it.
template <void (Layer::*method)(const Blobs&, const Blobs&)>
void CallNative(Layer& layer, const Blobs& bottom, const Blobs& top) {
  if (!dynamic_cast<PythonLayer*>(&layer)) (layer.*method)(bottom, top);
}

}  // namespace

void BindLayer(nb::module_& module) {
  nb::class_<caffe::LayerParameter>(module, "LayerParameter");
  nb::class_<Layer, PythonLayer>(module, "Layer")
      .def(nb::init<const caffe::LayerParameter&>())
      .def_prop_ro("blobs", &Layer::blobs)
      .def_prop_ro("type", &Layer::type)
      .def("setup", &CallNative<&Layer::LayerSetUp>)
      .def("reshape", &CallNative<&Layer::Reshape>);
  nb::class_<sldnet::PairDataLayer, Layer>(module, "PairDataLayer")
      .def_prop_ro("seconds_waited", &sldnet::PairDataLayer::seconds_waited);
  nb::bind_vector<LayerVec>(module, "LayerVec");

  caffe::LayerRegistry<float>::AddCreator("Python", &CreatePythonLayer);
  module.def("layer_type_list", &caffe::LayerRegistry<float>::LayerTypeList);
}

}  // namespace pycaffe

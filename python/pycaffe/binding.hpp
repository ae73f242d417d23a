// pycaffe's compiled module, bound with nanobind. Upstream's uses Boost.Python,
// which works only with the distribution's own interpreter.
#ifndef SLDNET_PYCAFFE_BINDING_HPP_
#define SLDNET_PYCAFFE_BINDING_HPP_

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/bind_vector.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "caffe/blob.hpp"
#include "caffe/layer.hpp"
#include "caffe/net.hpp"

namespace pycaffe {

namespace nb = nanobind;
using namespace nb::literals;

using Path = std::filesystem::path;
using Blob = caffe::Blob<float>;
using Layer = caffe::Layer<float>;
using Net = caffe::Net<float>;
using BlobVec = std::vector<boost::shared_ptr<Blob>>;
using LayerVec = std::vector<boost::shared_ptr<Layer>>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void BindBlob(nb::module_& module);
void BindLayer(nb::module_& module);
void BindNet(nb::module_& module);
void BindSolver(nb::module_& module);

// Whether `object` is a message of caffe_pb2 rather than a file's name.
inline bool IsMessage(nb::handle object) {
  return nb::hasattr(object, "SerializeToString");
}

template <typename Message>
Message FromPython(nb::handle message) {
  const auto bytes = nb::cast<nb::bytes>(message.attr("SerializeToString")());
  Message copy;
  sldnet::Require(
      nb::cast<std::string>(message.attr("DESCRIPTOR").attr("full_name")) ==
              copy.GetTypeName() &&
          copy.ParseFromArray(bytes.c_str(), bytes.size()),
      "Expected a ", copy.GetTypeName(), ".");
  return copy;
}

inline Path ToPath(nb::handle name) {
  return nb::cast<Path>(nb::module_::import_("os").attr("fspath")(name));
}

}  // namespace pycaffe

NB_MAKE_OPAQUE(pycaffe::BlobVec)
NB_MAKE_OPAQUE(pycaffe::LayerVec)

namespace nanobind::detail {

// Caffe's pointers are Boost's. They cross over as standard ones.
template <typename T>
struct type_caster<boost::shared_ptr<T>> {
  using Standard = make_caster<std::shared_ptr<T>>;
  NB_TYPE_CASTER(boost::shared_ptr<T>, Standard::Name)

  bool from_python(handle source, uint8_t flags,
                   cleanup_list* cleanup) noexcept {
    Standard standard;
    if (!standard.from_python(source, flags, cleanup)) return false;
    value.reset(standard.value.get(), [owner = standard.value](T*) {});
    return true;
  }

  static handle from_cpp(const Value& pointer, rv_policy policy,
                         cleanup_list* cleanup) noexcept {
    const std::shared_ptr<T> standard(pointer.get(), [pointer](T*) {});
    return Standard::from_cpp(standard, policy, cleanup);
  }
};

}  // namespace nanobind::detail

#endif  // SLDNET_PYCAFFE_BINDING_HPP_

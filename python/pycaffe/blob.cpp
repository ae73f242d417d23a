#include <boost/make_shared.hpp>

#include "binding.hpp"

namespace pycaffe {
namespace {

using Array = nb::ndarray<nb::numpy, float>;
using Memory = boost::shared_ptr<caffe::SyncedMemory>;

// A NumPy view of `values`, which lie in `memory`. It owns a share of that, so
// it stays valid after the blob has grown or gone. While it lives, the memory
// keeps its array current and trusts no packed copy of it.
Array View(const Blob& blob, float* values, const Memory& memory) {
  memory->add_view();
  const nb::capsule owner(new Memory(memory), [](void* held) noexcept {
    (*static_cast<Memory*>(held))->remove_view();
    delete static_cast<Memory*>(held);
  });
  const std::vector<size_t> shape(blob.shape().begin(), blob.shape().end());
  return Array(values, shape.size(), shape.data(), owner);
}

Array Data(Blob& blob) {
  float* values = blob.mutable_cpu_data();
  return View(blob, values, blob.data());
}

Array Diff(Blob& blob) {
  float* values = blob.mutable_cpu_diff();
  return View(blob, values, blob.diff());
}

std::vector<int> Shape(const nb::args& sizes) {
  std::vector<int> shape;
  sldnet::Require(nb::try_cast(sizes, shape),
                  "A shape is 32-bit integers, one to an argument, not ",
                  nb::repr(sizes).c_str(), ".");
  return shape;
}

}  // namespace

void BindBlob(nb::module_& module) {
  nb::class_<Blob>(module, "Blob")
      .def_prop_ro("shape", [](const Blob& blob) { return blob.shape(); })
      .def_prop_ro("num", &Blob::num)
      .def_prop_ro("channels", &Blob::channels)
      .def_prop_ro("height", &Blob::height)
      .def_prop_ro("width", &Blob::width)
      .def_prop_ro("count", [](const Blob& blob) { return blob.count(); })
      .def_prop_ro("data", &Data, nb::rv_policy::reference)
      .def_prop_ro("diff", &Diff, nb::rv_policy::reference)
      .def_prop_ro("only_on_gpu",
                   [](const Blob& blob) {
                     return blob.data()->head() ==
                            caffe::SyncedMemory::HEAD_AT_GPU;
                   })
      .def("reshape",
           [](Blob& blob, nb::args sizes) { blob.Reshape(Shape(sizes)); });

  nb::bind_vector<BlobVec>(module, "BlobVec")
      .def("add_blob", [](BlobVec& blobs, nb::args sizes) {
        blobs.push_back(boost::make_shared<Blob>(Shape(sizes)));
      });
}

}  // namespace pycaffe

// Blobs as tensors. A fast layer leaves its tensor beside the blob's memory,
// and it is converted to Caffe's layout only if someone asks for that.
#ifndef SLDNET_NET_BLOB_TENSOR_HPP_
#define SLDNET_NET_BLOB_TENSOR_HPP_

#include <string>
#include <vector>

#include "caffe/blob.hpp"
#include "cpu/tensor.hpp"

namespace sldnet {

using Blob = caffe::Blob<float>;
using Blobs = std::vector<Blob*>;

// Axes after the third count as width.
Shape ShapeOf(const Blob& blob);
void Reshape(Blob* blob, const Shape& shape);

// The data or the diff of a blob.
class Slot {
 public:
  Slot(caffe::SyncedMemory* memory, const Shape& shape)
      : memory_(memory), shape_(shape) {}

  // In whichever type it has.
  Tensor Load() const;
  Tensor Load(Type type) const;
  // Whether it is known to be zero without looking at its values.
  bool IsZero() const;

  void Store(const Tensor& tensor) const;
  void StoreZero() const;
  // Caffe's own array, for a caller that replaces all of it.
  float* Overwrite() const;

  // Frees the tensor. If it was the only copy, reading fails from now on, with
  // a message that names the blob.
  void Recycle(const std::string& name) const;
  // The same for values that a fused step never computed.
  void Skip(const std::string& name) const;

 private:
  caffe::SyncedMemory* memory_;
  Shape shape_;
};

inline Slot Data(const Blob* blob) {
  return {blob->data().get(), ShapeOf(*blob)};
}
inline Slot Diff(const Blob* blob) {
  return {blob->diff().get(), ShapeOf(*blob)};
}

}  // namespace sldnet

#endif  // SLDNET_NET_BLOB_TENSOR_HPP_

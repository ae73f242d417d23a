#include "net/blob_tensor.hpp"

#include <climits>

#include "error.hpp"

namespace sldnet {
namespace {

using caffe::SyncedMemory;

struct TensorTwin : SyncedMemory::Twin {
  explicit TensorTwin(Tensor tensor) : tensor(std::move(tensor)) {}
  void CopyTo(void* cpu_data, std::size_t) const override {
    tensor.ToPlanar(static_cast<float*>(cpu_data));
  }
  Tensor tensor;
};

struct ZeroTwin : SyncedMemory::Twin {
  void CopyTo(void* cpu_data, std::size_t bytes) const override {
    std::memset(cpu_data, 0, bytes);
  }
};

struct LostTwin : SyncedMemory::Twin {
  explicit LostTwin(std::string name) : name(std::move(name)) {}
  void CopyTo(void*, std::size_t) const override {
    Fail("Blob '", name, "' was not kept, because the net says ",
         "'compute { reuse_memory: true }'. Turn that off to read it.");
  }
  std::string name;
};

const Tensor* CurrentTensor(const SyncedMemory& memory, const Shape& shape) {
  const auto* twin = dynamic_cast<const TensorTwin*>(memory.current_twin());
  // Layers such as Reshape see one memory in two shapes.
  return twin && twin->tensor.shape() == shape ? &twin->tensor : nullptr;
}

}  // namespace

Shape ShapeOf(const Blob& blob) {
  const int axes = blob.num_axes();
  const auto size = [&](int axis) {
    return axis < axes ? blob.shape(axis) : 1;
  };
  return {size(0), size(1), size(2), axes > 3 ? blob.count(3) : 1};
}

void Reshape(Blob* blob, const Shape& shape) {
  Require(double(shape.n) * shape.c * shape.h * shape.w <= INT_MAX,
          "A blob of ", shape.n, " x ", shape.c, " x ", shape.h, " x ", shape.w,
          " values is more than Caffe can hold. Use a smaller input.");
  blob->Reshape(shape.n, shape.c, shape.h, shape.w);
}

Tensor Slot::Load() const {
  const Tensor* tensor = CurrentTensor(*memory_, shape_);
  return tensor ? *tensor : Load(Type::kFp32);
}

Tensor Slot::Load(Type type) const {
  if (const Tensor* tensor = CurrentTensor(*memory_, shape_)) {
    return tensor->As(type);
  }
  if (IsZero()) return Tensor::Zeros(shape_, type);
  return Tensor::FromPlanar(static_cast<const float*>(memory_->cpu_data()),
                            shape_, type);
}

bool Slot::IsZero() const {
  return memory_->head() == SyncedMemory::UNINITIALIZED ||
         dynamic_cast<const ZeroTwin*>(memory_->current_twin());
}

void Slot::Store(const Tensor& tensor) const {
  CHECK(tensor.shape() == shape_);
  memory_->set_twin(std::make_unique<TensorTwin>(tensor));
}

void Slot::StoreZero() const {
  memory_->set_twin(std::make_unique<ZeroTwin>());
}

float* Slot::Overwrite() const {
  memory_->set_twin(nullptr);
  return static_cast<float*>(memory_->mutable_cpu_data());
}

void Slot::Recycle(const std::string& name) const {
  if (IsZero()) return;
  memory_->twin_is_only_copy() ? Skip(name) : memory_->set_twin(nullptr);
}

void Slot::Skip(const std::string& name) const {
  memory_->set_twin(std::make_unique<LostTwin>(name), /*update_views=*/false);
}

}  // namespace sldnet

#include "cpu/tensor.hpp"

#include <cstring>

#include "cpu/onednn.hpp"

namespace sldnet {
namespace {

Layout Planar(const Shape& shape) {
  return Layout({shape.n, shape.c, shape.h, shape.w}, ToDnnl(Type::kFp32),
                Tag::nchw);
}

}  // namespace

Tensor Tensor::Zeros(const Shape& shape, Type type) {
  const Tensor zeros(shape, type);
  char* bytes = zeros.data<char>();
  ParallelFor(shape.count() * SizeOf(type) / 2, 1, [=](Index begin, Index end) {
    std::memset(bytes + 2 * begin, 0, 2 * (end - begin));
  });
  return zeros;
}

Tensor Tensor::FromPlanar(const float* planar, const Shape& shape, Type type) {
  const Tensor tensor(shape, type);
  Reorder(Planar(shape), planar, ChannelsLast(shape, type), tensor.data());
  return tensor;
}

void Tensor::ToPlanar(float* planar) const {
  Reorder(ChannelsLast(shape_, type_), data(), Planar(shape_), planar);
}

Tensor Tensor::As(Type type) const {
  if (type == type_) return *this;
  const Tensor copy(shape_, type);
  Reorder(ChannelsLast(shape_, type_), data(), ChannelsLast(shape_, type),
          copy.data());
  return copy;
}

}  // namespace sldnet

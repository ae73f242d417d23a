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

Tensor Tensor::Copy(Type type) const {
  const Tensor copy(shape_, type);
  Reorder(ChannelsLast(shape_, type_), data(), ChannelsLast(shape_, type),
          copy.data());
  return copy;
}

void CopyChannels(const Tensor& from, Index from_channel, const Tensor& to,
                  Index to_channel, Index channels) {
  const Index size = SizeOf(to.type());
  const Index from_row = from.shape().c * size, to_row = to.shape().c * size;
  const char* source = from.at(from_channel);
  char* target = to.at(to_channel);
  ParallelFor(to.shape().pixels(), channels, [=](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) {
      std::memcpy(target + p * to_row, source + p * from_row, channels * size);
    }
  });
}

}  // namespace sldnet

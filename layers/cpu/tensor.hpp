// The form in which activations and gradients travel between fast layers.
#ifndef SLDNET_CPU_TENSOR_HPP_
#define SLDNET_CPU_TENSOR_HPP_

#include <vector>

#include "cpu/arena.hpp"
#include "cpu/number.hpp"
#include "cpu/parallel.hpp"

namespace sldnet {

struct Shape {
  Index n = 0, c = 0, h = 0, w = 0;

  Index pixels() const { return n * h * w; }
  Index count() const { return pixels() * c; }
  Shape WithChannels(Index channels) const { return {n, channels, h, w}; }
  Shape WithSize(Index height, Index width) const {
    return {n, c, height, width};
  }
  bool operator==(const Shape& other) const {
    return n == other.n && c == other.c && h == other.h && w == other.w;
  }
};

// A channels-last array. Copies share their values, so nobody writes to a
// tensor once it has been handed on.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Shape& shape, Type type)
      : shape_(shape),
        type_(type),
        buffer_(Allocate(shape.count() * SizeOf(type))) {}

  static Tensor Zeros(const Shape& shape, Type type);
  // From and to Caffe's own layout.
  static Tensor FromPlanar(const float* planar, const Shape& shape, Type type);
  void ToPlanar(float* planar) const;

  explicit operator bool() const { return buffer_ != nullptr; }
  const Shape& shape() const { return shape_; }
  Type type() const { return type_; }
  template <typename T = void>
  T* data() const {
    return static_cast<T*>(buffer_.get());
  }
  char* at(Index element) const {
    return data<char>() + element * SizeOf(type_);
  }

  Tensor Copy(Type type) const;
  Tensor As(Type type) const { return type == type_ ? *this : Copy(type); }

 private:
  Shape shape_;
  Type type_ = Type::kFp32;
  Buffer buffer_;
};

// Between two tensors of one type and as many pixels.
void CopyChannels(const Tensor& from, Index from_channel, const Tensor& to,
                  Index to_channel, Index channels);

// op(a[i], b[i], row, column) for each i, as a tensor like a, whose values are
// taken as rows of `width`.
template <typename Op>
Tensor CombineRows(const Tensor& a, const Tensor& b, Index width, Op op) {
  const Tensor result(a.shape(), a.type()), b_like_a = b.As(a.type());
  const Index count = a.shape().count();
  WithType(a.type(), [&](auto zero) {
    using T = decltype(zero);
    const T *first = a.data<T>(), *second = b_like_a.data<T>();
    T* out = result.data<T>();
    ParallelFor(DivideUp(count, width), width, [=](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        const Index start = row * width;
        const Index columns = std::min(width, count - start);
#pragma omp simd
        for (Index column = 0; column < columns; ++column) {
          const Index i = start + column;
          out[i] =
              Narrow<T>(op(Widen(first[i]), Widen(second[i]), row, column));
        }
      }
    });
  });
  return result;
}

// op(a[i], b[i], channel)
template <typename Op>
Tensor CombineByChannel(const Tensor& a, const Tensor& b, Op op) {
  return CombineRows(a, b, a.shape().c, [op](float u, float v, Index, Index c) {
    return op(u, v, c);
  });
}

// op(a[i], b[i])
template <typename Op>
Tensor Combine(const Tensor& a, const Tensor& b, Op op) {
  return CombineRows(a, b, 4096,
                     [op](float u, float v, Index, Index) { return op(u, v); });
}

// op(a[i])
template <typename Op>
Tensor Map(const Tensor& a, Op op) {
  return Combine(a, a, [op](float value, float) { return op(value); });
}

// Calls add(row, sums) for each row, where sums holds `width` running totals,
// and returns the totals. The order of the additions is fixed.
template <typename Add>
std::vector<float> SumOverRows(Index rows, Index width, Add add) {
  const Index parts = std::min<Index>(64, DivideUp(rows, 64));
  const Index stride = DivideUp(width, 16) * 16;
  const Tensor partial = Tensor::Zeros({parts, stride, 1, 1}, Type::kFp32);
  float* sums = partial.data<float>();
  ParallelFor(parts, 64 * width, [=](Index begin, Index end) {
    for (Index part = begin; part < end; ++part) {
      const Index last = rows * (part + 1) / parts;
      for (Index row = rows * part / parts; row < last; ++row) {
        add(row, sums + part * stride);
      }
    }
  });
  std::vector<float> totals(width);
  for (Index part = 0; part < parts; ++part) {
    for (Index i = 0; i < width; ++i) totals[i] += sums[part * stride + i];
  }
  return totals;
}

}  // namespace sldnet

#endif  // SLDNET_CPU_TENSOR_HPP_

#include "cpu/resize.hpp"

#include <cstring>

namespace sldnet {
namespace {

// Takes the gradient dy[outer][output][inner] back along its middle axis.
template <typename T>
void GatherAlongAxis(const T* dy, Index outer, Index inner,
                     const std::vector<LinearSample>& samples, Index inputs,
                     float* dx) {
  const LinearSample *first = samples.data(), *last = first + samples.size();
  const Index outputs = samples.size();
  ParallelFor(outer * inputs, inner * DivideUp(outputs, inputs),
              [=](Index begin, Index end) {
                for (Index row = begin; row < end; ++row) {
                  const int input = row % inputs;
                  float* sum = dx + row * inner;
                  std::fill_n(sum, inner, 0.f);
                  const LinearSample* sample = std::partition_point(
                      first, last,
                      [=](const LinearSample& s) { return s.high < input; });
                  for (; sample != last && sample->low <= input; ++sample) {
                    const float weight = sample->Weight(input);
                    const T* term =
                        dy +
                        (row / inputs * outputs + (sample - first)) * inner;
#pragma omp simd
                    for (Index i = 0; i < inner; ++i)
                      sum[i] += weight * Widen(term[i]);
                  }
                }
              });
}

// Calls write(output pixel, input image's first pixel, row sample, column
// sample) for every output pixel.
template <typename Write>
void ForEachOutput(const Shape& input, const Shape& output, bool align_corners,
                   Write write) {
  const auto ys = LinearSamples(output.h, input.h, align_corners);
  const auto xs = LinearSamples(output.w, input.w, align_corners);
  const LinearSample *rows = ys.data(), *columns = xs.data();
  ParallelFor(output.n * output.h, output.w * output.c,
              [=](Index begin, Index end) {
                for (Index row = begin; row < end; ++row) {
                  const Index image = row / output.h * input.h * input.w;
                  const LinearSample y = rows[row % output.h];
                  for (Index x = 0; x < output.w; ++x) {
                    write(row * output.w + x, image, y, columns[x]);
                  }
                }
              });
}

}  // namespace

std::vector<LinearSample> LinearSamples(Index output_size, Index input_size,
                                        bool align_corners) {
  std::vector<LinearSample> samples;
  for (Index i = 0; i < output_size; ++i) {
    samples.emplace_back(i, output_size, input_size, align_corners);
  }
  return samples;
}

Tensor ResizeBilinear(const Tensor& input, const Shape& output,
                      bool align_corners) {
  if (input.shape() == output) return input;
  const Tensor result(output, input.type());
  const Index width = input.shape().w, channels = output.c;
  WithType(input.type(), [&](auto zero) {
    using T = decltype(zero);
    const T* in = input.data<T>();
    T* out = result.data<T>();
    ForEachOutput(
        input.shape(), output, align_corners,
        [=](Index pixel, Index image, LinearSample y, LinearSample x) {
          const T* upper = in + (image + y.low * width) * channels;
          const T* lower = in + (image + y.high * width) * channels;
          const Index left = x.low * channels, right = x.high * channels;
          const float across = x.fraction, down = y.fraction;
#pragma omp simd
          for (Index c = 0; c < channels; ++c) {
            const float top = Widen(upper[left + c]) * (1 - across) +
                              Widen(upper[right + c]) * across;
            const float bottom = Widen(lower[left + c]) * (1 - across) +
                                 Widen(lower[right + c]) * across;
            out[pixel * channels + c] =
                Narrow<T>(top * (1 - down) + bottom * down);
          }
        });
  });
  return result;
}

Tensor ResizeNearest(const Tensor& input, const Shape& output,
                     bool align_corners) {
  const Tensor result(output, input.type());
  const Index width = input.shape().w, bytes = output.c * SizeOf(input.type());
  const char* in = input.data<char>();
  char* out = result.data<char>();
  ForEachOutput(input.shape(), output, align_corners,
                [=](Index pixel, Index image, LinearSample y, LinearSample x) {
                  const Index source =
                      image + y.nearest() * width + x.nearest();
                  std::memcpy(out + pixel * bytes, in + source * bytes, bytes);
                });
  return result;
}

Tensor ResizeGradient(const Tensor& dy, const Shape& input,
                      bool align_corners) {
  const Shape& output = dy.shape();
  Tensor rows = dy;
  if (input.h != output.h) {
    rows = Tensor(input.WithSize(input.h, output.w), Type::kFp32);
    WithType(dy.type(), [&](auto zero) {
      GatherAlongAxis(dy.data<decltype(zero)>(), input.n, output.w * input.c,
                      LinearSamples(output.h, input.h, align_corners), input.h,
                      rows.data<float>());
    });
  }
  rows = rows.As(Type::kFp32);
  if (input.w == output.w) return rows;
  const Tensor dx(input, Type::kFp32);
  GatherAlongAxis(rows.data<float>(), input.n * input.h, input.c,
                  LinearSamples(output.w, input.w, align_corners), input.w,
                  dx.data<float>());
  return dx;
}

}  // namespace sldnet

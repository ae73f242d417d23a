#include "fast/max_pooling.hpp"

#include <cfloat>

#include "sampling.hpp"

namespace sldnet {
namespace {

struct Windows {
  explicit Windows(const caffe::PoolingParameter& p)
      : y{int(p.has_kernel_h() ? p.kernel_h() : p.kernel_size()),
          int(p.has_stride_h() ? p.stride_h() : p.stride()),
          int(p.has_pad_h() ? p.pad_h() : p.pad())},
        x{int(p.has_kernel_w() ? p.kernel_w() : p.kernel_size()),
          int(p.has_stride_w() ? p.stride_w() : p.stride()),
          int(p.has_pad_w() ? p.pad_w() : p.pad())} {}

  Window y, x;
};

struct Range {
  Index begin, end;
};

Range InputsOf(const Window& window, Index output, Index inputs) {
  const Index start = window.InputOf(output, 0);
  return {std::max<Index>(start, 0), std::min(start + window.kernel, inputs)};
}

Range OutputsOver(const Window& window, Index input, Index outputs) {
  const Index padded = input + window.pad;
  return {
      DivideUp(std::max<Index>(padded - window.kernel + 1, 0), window.stride),
      std::min(padded / window.stride + 1, outputs)};
}

// `winners`, unless null, gets each maximum's place in its plane.
template <typename T>
void Pool(Windows windows, Shape input, const T* in, Shape output, T* out,
          int* winners) {
  const Index channels = input.c;
  ParallelFor(
      output.n * output.h, output.w * channels, [=](Index begin, Index end) {
        std::vector<float> peaks(channels);
        std::vector<int> spare(channels);
        float* peak = peaks.data();
        for (Index pixel = begin * output.w; pixel < end * output.w; ++pixel) {
          const Index row = pixel / output.w;
          const Range ys = InputsOf(windows.y, row % output.h, input.h);
          const Range xs = InputsOf(windows.x, pixel % output.w, input.w);
          const T* image = in + row / output.h * input.h * input.w * channels;
          int* winner = winners ? winners + pixel * channels : spare.data();
#pragma omp simd
          for (Index c = 0; c < channels; ++c) {
            peak[c] = -FLT_MAX;
            winner[c] = -1;
          }
          for (Index y = ys.begin; y < ys.end; ++y) {
            for (Index x = xs.begin; x < xs.end; ++x) {
              const int place = y * input.w + x;
#pragma omp simd
              for (Index c = 0; c < channels; ++c) {
                const float value = Widen(image[place * channels + c]);
                const float old_peak = peak[c];
                const int wins = -int(value > old_peak);
                winner[c] = (place & wins) | (winner[c] & ~wins);
                peak[c] = AtLeast(old_peak, value);
              }
            }
          }
#pragma omp simd
          for (Index c = 0; c < channels; ++c) {
            out[pixel * channels + c] = Narrow<T>(peak[c]);
          }
        }
      });
}

// Each input pixel gathers from the windows over it, so threads never collide.
template <typename T>
void PoolGradient(Windows windows, Shape output, const T* dy,
                  const int* winners, Shape input, T* dx) {
  const Index channels = input.c;
  ParallelFor(
      input.n * input.h, input.w * channels, [=](Index begin, Index end) {
        std::vector<float> sums(channels);
        float* sum = sums.data();
        for (Index row = begin; row < end; ++row) {
          const Range ys = OutputsOver(windows.y, row % input.h, output.h);
          for (Index column = 0; column < input.w; ++column) {
            const Range xs = OutputsOver(windows.x, column, output.w);
            const int place = row % input.h * input.w + column;
            for (Index y = ys.begin; y < ys.end; ++y) {
              for (Index x = xs.begin; x < xs.end; ++x) {
                const Index start =
                    ((row / input.h * output.h + y) * output.w + x) * channels;
#pragma omp simd
                for (Index c = 0; c < channels; ++c) {
                  const float gradient = Widen(dy[start + c]);
                  sum[c] += float(winners[start + c] == place) * gradient;
                }
              }
            }
            T* out = dx + (row * input.w + column) * channels;
#pragma omp simd
            for (Index c = 0; c < channels; ++c) {
              out[c] = Narrow<T>(sum[c]);
              sum[c] = 0;
            }
          }
        }
      });
}

}  // namespace

void FastMaxPooling::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor x = Data(bottom[0]).Load();
  const Tensor y(ShapeOf(*top[0]), x.type());
  // Holds ints, which are the size of floats.
  const Tensor winners = settings_.needs_backward || top.size() > 1
                             ? Tensor(y.shape(), Type::kFp32)
                             : Tensor();
  WithType(x.type(), [&](auto zero) {
    using T = decltype(zero);
    Pool(Windows(stock_->layer_param().pooling_param()), x.shape(), x.data<T>(),
         y.shape(), y.data<T>(), winners.data<int>());
  });
  Data(top[0]).Store(y);
  Save({winners});
  if (top.size() == 1) return;
  Expect(x.shape().h * x.shape().w <= 1 << 24,
         "cannot number more than 16 million pixels in its mask.");
  Data(top[1]).Store(
      Map(winners, [](float bits) { return float(BitCast<int>(bits)); }));
}

void FastMaxPooling::Backward_cpu(const Blobs& top,
                                  const std::vector<bool>& propagate_down,
                                  const Blobs& bottom) {
  if (!propagate_down[0]) return;
  const Tensor winners = Saved()[0], dy = Diff(top[0]).Load();
  const Tensor dx(ShapeOf(*bottom[0]), dy.type());
  WithType(dy.type(), [&](auto zero) {
    using T = decltype(zero);
    PoolGradient(Windows(stock_->layer_param().pooling_param()), dy.shape(),
                 dy.data<T>(), winners.data<int>(), dx.shape(), dx.data<T>());
  });
  Diff(bottom[0]).Store(dx);
}

}  // namespace sldnet

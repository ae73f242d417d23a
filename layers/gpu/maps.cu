#include "caffe/util/math_functions.hpp"
#include "gpu/for_each.cuh"
#include "gpu/maps.hpp"
#include "sampling.hpp"

namespace sldnet::gpu {
namespace {

// ResizeGradient along the third axis alone.
void GatherRows(const float* dy, int outputs, float* dx, Shape input,
                bool align_corners) {
  ForEach(input, [=] __device__(Place p) {
    // The outputs that read a row lie together. Bisect for the first.
    int first = 0;
    for (int end = outputs; first < end;) {
      const int middle = first + (end - first) / 2;
      if (LinearSample(middle, outputs, input.h, align_corners).high < p.y) {
        first = middle + 1;
      } else {
        end = middle;
      }
    }
    const float* column = dy + (p.n * input.c + p.c) * outputs * input.w + p.x;
    float sum = 0;
    for (int y = first; y < outputs; ++y) {
      const LinearSample row(y, outputs, input.h, align_corners);
      if (row.low > p.y) break;
      sum += row.Weight(p.y) * column[y * input.w];
    }
    dx[p.i] = sum;
  });
}

// Tested, since zero times a masked score of minus infinity is NaN.
__device__ inline float Blend(float low, float high, float fraction) {
  return fraction == 0 ? low : low * (1 - fraction) + high * fraction;
}

}  // namespace

void ResizeBilinear(const float* x, Shape input, float* y, Shape output,
                    bool align_corners) {
  ForEach(output, [=] __device__(Place p) {
    const LinearSample row(p.y, output.h, input.h, align_corners);
    const LinearSample column(p.x, output.w, input.w, align_corners);
    const float* plane = x + (p.n * input.c + p.c) * input.h * input.w;
    const float* upper = plane + row.low * input.w;
    const float* lower = plane + row.high * input.w;
    y[p.i] =
        Blend(Blend(upper[column.low], upper[column.high], column.fraction),
              Blend(lower[column.low], lower[column.high], column.fraction),
              row.fraction);
  });
}

void ResizeNearest(const float* x, Shape input, float* y, Shape output,
                   bool align_corners) {
  ForEach(output, [=] __device__(Place p) {
    const LinearSample row(p.y, output.h, input.h, align_corners);
    const LinearSample column(p.x, output.w, input.w, align_corners);
    y[p.i] = x[((p.n * input.c + p.c) * input.h + row.nearest()) * input.w +
               column.nearest()];
  });
}

void ResizeGradient(const float* dy, Shape output, float* dx, Shape input,
                    bool align_corners) {
  const Shape wide = input.WithSize(input.h, output.w);
  const Scratch<> rows(wide.count());
  GatherRows(dy, output.h, rows.get(), wide, align_corners);
  // Each row, seen as a map one value wide.
  GatherRows(rows.get(), output.w, dx, {input.n, input.c * input.h, input.w, 1},
             align_corners);
}

void Softmax(float* values, Shape shape) {
  const Index pixels = shape.h * shape.w, end = shape.c * pixels;
  ForEach({shape.n, 1, 1, pixels}, [=] __device__(Place p) {
    float* v = values + p.n * end + p.x;
    float peak = v[0], sum = 0;
    for (Index i = 0; i < end; i += pixels) peak = fmaxf(peak, v[i]);
    for (Index i = 0; i < end; i += pixels) sum += v[i] = expf(v[i] - peak);
    for (Index i = 0; i < end; i += pixels) v[i] /= sum;
  });
}

void Transpose(const float* from, Index count, Index rows, Index columns,
               float* to) {
  ForEach({count, 1, columns, rows}, [=] __device__(Place p) {
    to[p.i] = from[(p.n * rows + p.x) * columns + p.y];
  });
}

void ZeroGradients(const std::vector<bool>& propagate_down, const Blobs& bottom,
                   std::size_t first) {
  for (std::size_t i = first; i < bottom.size(); ++i) {
    if (!propagate_down[i]) continue;
    caffe::caffe_gpu_set(bottom[i]->count(), 0.f,
                         bottom[i]->mutable_gpu_diff());
  }
}

}  // namespace sldnet::gpu

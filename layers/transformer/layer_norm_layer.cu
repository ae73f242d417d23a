#include "gpu/for_each.cuh"
#include "transformer/layer_norm_layer.hpp"

namespace sldnet {
namespace {

// Gives each pixel's channels zero mean and unit variance, and records the
// factor that did so.
void Standardise(const float* x, Shape shape, float eps, float* standard,
                 float* factors) {
  const Index pixels = shape.h * shape.w, size = shape.c * pixels;
  gpu::ForEach({shape.n, 1, 1, pixels}, [=] __device__(gpu::Place p) {
    const Index first = p.n * size + p.x, end = (p.n + 1) * size;
    float sum = 0, squares = 0;
    for (Index i = first; i < end; i += pixels) sum += x[i];
    const float mean = sum / shape.c;
    for (Index i = first; i < end; i += pixels) {
      squares += (x[i] - mean) * (x[i] - mean);
    }
    const float factor = factors[p.i] = 1 / sqrtf(squares / shape.c + eps);
    for (Index i = first; i < end; i += pixels) {
      standard[i] = (x[i] - mean) * factor;
    }
  });
}

void ScaleAndShift(const float* scale, const float* shift, Shape shape,
                   float* y) {
  gpu::ForEach(shape, [=] __device__(gpu::Place p) {
    y[p.i] = y[p.i] * scale[p.c] + shift[p.c];
  });
}

// Adds each channel's sum of dy, times `standard` unless that is null.
void AddNormGradient(const float* dy, const float* standard, Shape shape,
                     float* totals) {
  gpu::AddChannelSums(
      shape,
      [=] __device__(Index n, Index c, Index pixel) {
        const Index i = (n * shape.c + c) * shape.h * shape.w + pixel;
        return standard ? dy[i] * standard[i] : dy[i];
      },
      totals);
}

void NormInputGradient(const float* dy, const float* scale,
                       const float* standard, const float* factors, Shape shape,
                       float* dx) {
  const Index pixels = shape.h * shape.w;
  gpu::ForEach({shape.n, 1, 1, pixels}, [=] __device__(gpu::Place p) {
    const Index first = p.n * shape.c * pixels + p.x;
    float total = 0, along_x = 0;
    for (Index c = 0, i = first; c < shape.c; ++c, i += pixels) {
      total += dy[i] * scale[c];
      along_x += dy[i] * scale[c] * standard[i];
    }
    for (Index c = 0, i = first; c < shape.c; ++c, i += pixels) {
      dx[i] = factors[p.i] *
              (dy[i] * scale[c] - (total + along_x * standard[i]) / shape.c);
    }
  });
}

}  // namespace

void LayerNormLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  const Shape shape = ShapeOf(*bottom[0]);
  const gpu::Scratch<> factors(shape.pixels());
  float* y = top[0]->mutable_gpu_data();
  Standardise(bottom[0]->gpu_data(), shape,
              layer_param_.layer_norm_param().eps(), y, factors.get());
  ScaleAndShift(blobs_[0]->gpu_data(), blobs_[1]->gpu_data(), shape, y);
}

void LayerNormLayer::Backward_gpu(const Blobs& top,
                                  const std::vector<bool>& propagate_down,
                                  const Blobs& bottom) {
  const Shape shape = ShapeOf(*bottom[0]);
  const gpu::Scratch<> standard(shape.count()), factors(shape.pixels());
  Standardise(bottom[0]->gpu_data(), shape,
              layer_param_.layer_norm_param().eps(), standard.get(),
              factors.get());
  const float* dy = top[0]->gpu_diff();
  for (int i = 0; i < 2; ++i) {
    if (!param_propagate_down(i)) continue;
    AddNormGradient(dy, i == 0 ? standard.get() : nullptr, shape,
                    blobs_[i]->mutable_gpu_diff());
  }
  if (!propagate_down[0]) return;
  NormInputGradient(dy, blobs_[0]->gpu_data(), standard.get(), factors.get(),
                    shape, bottom[0]->mutable_gpu_diff());
}

}  // namespace sldnet

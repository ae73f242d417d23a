#include "gpu/for_each.cuh"
#include "transformer/gelu_layer.hpp"

namespace sldnet {
namespace {

__device__ inline float ShareBelow(float x) {
  return 0.5f * erfcf(-0.70710678f * x);
}

void Gelu(const float* x, Index count, float* y) {
  gpu::ForEach(gpu::Row(count), [=] __device__(gpu::Place p) {
    y[p.i] = x[p.i] * ShareBelow(x[p.i]);
  });
}

void GeluGradient(const float* x, const float* dy, Index count, float* dx) {
  gpu::ForEach(gpu::Row(count), [=] __device__(gpu::Place p) {
    const float v = x[p.i], density = 0.39894228f * expf(-0.5f * v * v);
    dx[p.i] = dy[p.i] * (ShareBelow(v) + v * density);
  });
}

}  // namespace

void GELULayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  Gelu(bottom[0]->gpu_data(), top[0]->count(), top[0]->mutable_gpu_data());
}

void GELULayer::Backward_gpu(const Blobs& top,
                             const std::vector<bool>& propagate_down,
                             const Blobs& bottom) {
  if (!propagate_down[0]) return;
  GeluGradient(bottom[0]->gpu_data(), top[0]->gpu_diff(), top[0]->count(),
               bottom[0]->mutable_gpu_diff());
}

}  // namespace sldnet

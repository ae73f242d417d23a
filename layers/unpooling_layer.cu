#include "caffe/util/math_functions.hpp"
#include "gpu/for_each.cuh"
#include "gpu/maps.hpp"
#include "unpooling_layer.hpp"

namespace sldnet {
namespace {

// Only overlapping pooling windows send several values to one place, so only
// then can the order of the additions show.
void Unpool(const float* x, const float* mask, Shape small, Index plane,
            float* y) {
  gpu::ForEach(small, [=] __device__(gpu::Place p) {
    const float place = mask[p.i];
    if (!(place >= 0 && place < plane)) return;
    atomicAdd(y + (p.n * small.c + p.c) * plane + Index(place), x[p.i]);
  });
}

void UnpoolGradient(const float* dy, const float* mask, Shape small,
                    Index plane, float* dx) {
  gpu::ForEach(small, [=] __device__(gpu::Place p) {
    const float place = mask[p.i];
    dx[p.i] = place >= 0 && place < plane
                  ? dy[(p.n * small.c + p.c) * plane + Index(place)]
                  : 0;
  });
}

}  // namespace

void UnpoolingLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  float* y = top[0]->mutable_gpu_data();
  caffe::caffe_gpu_set(top[0]->count(), 0.f, y);
  Unpool(bottom[0]->gpu_data(), bottom[1]->gpu_data(), ShapeOf(*bottom[0]),
         top[0]->count(2), y);
}

void UnpoolingLayer::Backward_gpu(const Blobs& top,
                                  const std::vector<bool>& propagate_down,
                                  const Blobs& bottom) {
  gpu::ZeroGradients(propagate_down, bottom, 1);
  if (!propagate_down[0]) return;
  UnpoolGradient(top[0]->gpu_diff(), bottom[1]->gpu_data(), ShapeOf(*bottom[0]),
                 top[0]->count(2), bottom[0]->mutable_gpu_diff());
}

}  // namespace sldnet

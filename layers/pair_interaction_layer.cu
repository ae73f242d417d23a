#include "gpu/for_each.cuh"
#include "gpu/maps.hpp"
#include "pair_interaction_layer.hpp"

namespace sldnet {
namespace {

// Either of a and b may be null, and then counts as zero.
void Interact(const float* a, const float* b, const float* alpha, bool blend,
              Shape shape, float* y) {
  gpu::ForEach(shape, [=] __device__(gpu::Place p) {
    y[p.i] = (a ? (blend ? 1 - alpha[p.n] : 1) * a[p.i] : 0) +
             (b ? alpha[p.n] * b[p.i] : 0);
  });
}

}  // namespace

void PairInteractionLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  Interact(bottom[0]->gpu_data(), bottom[1]->gpu_data(), bottom[2]->gpu_data(),
           blends(), ShapeOf(*top[0]), top[0]->mutable_gpu_data());
}

void PairInteractionLayer::Backward_gpu(const Blobs& top,
                                        const std::vector<bool>& propagate_down,
                                        const Blobs& bottom) {
  const float* dy = top[0]->gpu_diff();
  for (int i = 0; i < 2; ++i) {
    if (!propagate_down[i]) continue;
    Interact(i == 0 ? dy : nullptr, i == 1 ? dy : nullptr,
             bottom[2]->gpu_data(), blends(), ShapeOf(*top[0]),
             bottom[i]->mutable_gpu_diff());
  }
  gpu::ZeroGradients(propagate_down, bottom, 2);
}

}  // namespace sldnet

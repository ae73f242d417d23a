#include "balanced_loss_layer.hpp"
#include "gpu/maps.hpp"
#include "gpu/scores.hpp"

namespace sldnet {

void BalancedLossLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  const float ignored = CheckLabels(bottom);
  top[0]->mutable_cpu_data()[0] = MeanLoss(
      gpu::SumByLabel(*bottom[0], *bottom[1], EnlargedShape(bottom), ignored));
}

void BalancedLossLayer::Backward_gpu(const Blobs& top,
                                     const std::vector<bool>& propagate_down,
                                     const Blobs& bottom) {
  gpu::ZeroGradients(propagate_down, bottom, 1);
  if (!propagate_down[0]) return;
  Expect(int(slopes_.size()) == bottom[0]->count(0, 2),
         "needs a forward pass before a backward pass.");
  gpu::SumByLabelGradient(bottom[0], *bottom[1], EnlargedShape(bottom),
                          CheckLabels(bottom), slopes_, top[0]->cpu_diff()[0]);
}

}  // namespace sldnet

// Stock code would not check the labels, and would report NaN as a loss of 87.
#include "fast/score_layers.hpp"
#include "gpu/maps.hpp"
#include "gpu/scores.hpp"

namespace sldnet {

void FastSoftmaxLoss::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  const float ignored = CheckLabels(bottom);
  double sum = 0;
  for (const LabelSums& sums :
       gpu::SumByLabel(*bottom[0], *bottom[1], ShapeOf(*bottom[0]), ignored)) {
    sum += sums.surprise;
  }
  top[0]->mutable_cpu_data()[0] = sum / normaliser_;
}

void FastSoftmaxLoss::Backward_gpu(const Blobs& top,
                                   const std::vector<bool>& propagate_down,
                                   const Blobs& bottom) {
  gpu::ZeroGradients(propagate_down, bottom, 1);
  if (!propagate_down[0]) return;
  const float ignored = CheckLabels(bottom);
  const Shape shape = ShapeOf(*bottom[0]);
  LabelSums slope;
  slope.surprise = 1 / normaliser_;
  gpu::SumByLabelGradient(bottom[0], *bottom[1], shape, ignored,
                          std::vector<LabelSums>(shape.n * shape.c, slope),
                          top[0]->cpu_diff()[0]);
}

}  // namespace sldnet

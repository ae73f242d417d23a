#include "pair_interaction_layer.hpp"

namespace sldnet {
namespace {

// op(a[i], b[i], sample)
template <typename Op>
Tensor CombineBySample(const Tensor& a, const Tensor& b, Op op) {
  const Shape shape = a.shape();
  return CombineRows(a, b, shape.w * shape.c,
                     [=](float u, float v, Index row, Index) {
                       return op(u, v, row / shape.h);
                     });
}

}  // namespace

void PairInteractionLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 0);
  Expect(bottom[0]->num_axes() > 0 && bottom[0]->count() > 0 &&
             bottom[0]->shape() == bottom[1]->shape(),
         "needs two bottoms of one shape, not ", bottom[0]->shape_string(),
         " and ", bottom[1]->shape_string(), ".");
  Expect(bottom[2]->count() == bottom[0]->shape(0), "needs one alpha for each ",
         "of its ", bottom[0]->shape(0), " samples, not ", bottom[2]->count(),
         ".");
  top[0]->ReshapeLike(*bottom[0]);
}

void PairInteractionLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const float* alpha = bottom[2]->cpu_data();
  weights_[0] = weights_[1] = {alpha, alpha + bottom[2]->count()};
  for (float& weight : weights_[0]) weight = blends() ? 1 - weight : 1;
  const float *of_a = weights_[0].data(), *of_b = weights_[1].data();
  Data(top[0]).Store(CombineBySample(
      Data(bottom[0]).Load(), Data(bottom[1]).Load(),
      [=](float a, float b, Index n) { return of_a[n] * a + of_b[n] * b; }));
}

void PairInteractionLayer::Backward_cpu(const Blobs& top,
                                        const std::vector<bool>& propagate_down,
                                        const Blobs& bottom) {
  Expect(int(weights_[0].size()) == top[0]->shape(0),
         "needs a forward pass before a backward pass.");
  const Tensor dy = Diff(top[0]).Load();
  for (int i = 0; i < 2; ++i) {
    if (!propagate_down[i]) continue;
    const float* weight = weights_[i].data();
    Diff(bottom[i]).Store(CombineBySample(
        dy, dy, [=](float v, float, Index n) { return weight[n] * v; }));
  }
  ZeroGradients(propagate_down, bottom, 2);
}

SLDNET_REGISTER_LAYER(PairInteraction);

}  // namespace sldnet

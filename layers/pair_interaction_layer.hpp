// PairInteraction: the paper's Eq. 3. Bottoms a, b and alpha give
// (1 - alpha) * a + alpha * b, or a + alpha * b with mode ADD. alpha holds one
// value for each sample, in any shape, and its gradient is zero.
#ifndef SLDNET_PAIR_INTERACTION_LAYER_HPP_
#define SLDNET_PAIR_INTERACTION_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class PairInteractionLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "PairInteraction"; }
  int ExactNumBottomBlobs() const override { return 3; }
  int ExactNumTopBlobs() const override { return 1; }
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int bottom) const override {
    return bottom < 2 ? Need::kSameAsTop : Need::kFp32;
  }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;

 private:
  bool blends() const {
    return layer_param_.pair_interaction_param().mode() ==
           caffe::PairInteractionParameter::BLEND;
  }

  // Each sample's weight of a, and of b.
  std::vector<float> weights_[2];
};

}  // namespace sldnet

#endif  // SLDNET_PAIR_INTERACTION_LAYER_HPP_

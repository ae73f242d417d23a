// BalancedLoss: scores, labels -> a loss that does not let small and rare
// labels go under. The scores are enlarged to the labels' size. An image's loss
// is its cross-entropy, with a weight for each label, plus one minus the soft
// Dice overlap of each label that it shows. The top is the mean over images.
#ifndef SLDNET_BALANCED_LOSS_LAYER_HPP_
#define SLDNET_BALANCED_LOSS_LAYER_HPP_

#include <vector>

#include "label_sums.hpp"
#include "net/tensor_layer.hpp"

namespace sldnet {

class BalancedLossLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "BalancedLoss"; }
  int ExactNumBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  bool AllowForceBackward(int bottom) const override { return bottom == 0; }
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int) const override { return Need::kFp32; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;

 private:
  Shape EnlargedShape(const Blobs& bottom) const;
  // Returns the label to ignore.
  float CheckLabels(const Blobs& bottom) const;
  // Also sets the slopes.
  float MeanLoss(const std::vector<LabelSums>& sums);

  std::vector<float> label_weights_;
  std::vector<LabelSums> slopes_;
};

}  // namespace sldnet

#endif  // SLDNET_BALANCED_LOSS_LAYER_HPP_

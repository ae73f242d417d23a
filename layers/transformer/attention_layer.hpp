// Attention: scaled dot-product self-attention among each sample's pixels. The
// bottom's channels are the queries, the keys and the values, each cut evenly
// into attention_param.heads heads. The top has a third of those channels. The
// projections before and after are plain 1 x 1 convolutions.
#ifndef SLDNET_TRANSFORMER_ATTENTION_LAYER_HPP_
#define SLDNET_TRANSFORMER_ATTENTION_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class AttentionLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "Attention"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int) const override { return Need::kBf16; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;
};

}  // namespace sldnet

#endif  // SLDNET_TRANSFORMER_ATTENTION_LAYER_HPP_

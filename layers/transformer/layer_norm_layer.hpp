// LayerNorm: gives each pixel's channels zero mean and unit variance, and then
// a learned scale and shift, its two blobs.
#ifndef SLDNET_TRANSFORMER_LAYER_NORM_LAYER_HPP_
#define SLDNET_TRANSFORMER_LAYER_NORM_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class LayerNormLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "LayerNorm"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int) const override { return Need::kFp32; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;
};

}  // namespace sldnet

#endif  // SLDNET_TRANSFORMER_LAYER_NORM_LAYER_HPP_

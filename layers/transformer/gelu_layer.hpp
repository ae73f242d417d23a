// GELU: x times the normal distribution's share below x.
#ifndef SLDNET_TRANSFORMER_GELU_LAYER_HPP_
#define SLDNET_TRANSFORMER_GELU_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class GELULayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "GELU"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int ExactNumTopBlobs() const override { return 1; }
  void Reshape(const Blobs& bottom, const Blobs& top) override;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;
};

}  // namespace sldnet

#endif  // SLDNET_TRANSFORMER_GELU_LAYER_HPP_

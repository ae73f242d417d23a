// TokenMap: undoes Tokens. It lays the patch tokens of bottom 0 out as a map of
// the height and width of bottom 1, and leaves the class token out.
#ifndef SLDNET_TRANSFORMER_TOKEN_MAP_LAYER_HPP_
#define SLDNET_TRANSFORMER_TOKEN_MAP_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class TokenMapLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "TokenMap"; }
  int ExactNumBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int bottom) const override {
    return bottom == 0 ? Need::kSameAsTop : Need::kBf16;
  }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;
};

}  // namespace sldnet

#endif  // SLDNET_TRANSFORMER_TOKEN_MAP_LAYER_HPP_

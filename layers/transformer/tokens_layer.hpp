// Tokens: turns a map of patches, N x C x H x W, into the N x C x 1 x (1 + H *
// W) tokens of a vision transformer: a class token and then the patches, each
// plus its position embedding. Blob 0 is the class token with its embedding
// added. Blob 1 is the patches' embedding, grid x grid x C, which is resized
// bicubically to any H x W.
#ifndef SLDNET_TRANSFORMER_TOKENS_LAYER_HPP_
#define SLDNET_TRANSFORMER_TOKENS_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class TokensLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "Tokens"; }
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

 private:
  // The embedding at the last size, and the version of blob 1 that gave it.
  Tensor embedding_;
  std::uint64_t version_ = 0;
};

}  // namespace sldnet

#endif  // SLDNET_TRANSFORMER_TOKENS_LAYER_HPP_

// Resize: brings bottom 0 to the height and width of bottom 1, or to what
// resize_param says. Bilinear by default, or nearest for labels.
#ifndef SLDNET_RESIZE_LAYER_HPP_
#define SLDNET_RESIZE_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class ResizeLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "Resize"; }
  int MinBottomBlobs() const override { return 1; }
  int MaxBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int bottom) const override {
    return bottom == 0 ? Need::kSameAsTop : Need::kBf16;
  }

  // Reads only as many bottoms as this layer has.
  Shape OutputShape(const Blobs& bottom) const;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;
};

}  // namespace sldnet

#endif  // SLDNET_RESIZE_LAYER_HPP_

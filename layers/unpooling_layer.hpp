// Unpooling: SegNet's decoder step. Bottoms are the values, the mask that a MAX
// Pooling layer gave as its second top, and a blob of the height and width that
// that layer read. Each value returns to where its maximum was found, and all
// else is zero. Values that share a place add up; a mask entry that names no
// place is passed over.
#ifndef SLDNET_UNPOOLING_LAYER_HPP_
#define SLDNET_UNPOOLING_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class UnpoolingLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "Unpooling"; }
  int ExactNumBottomBlobs() const override { return 3; }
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

#endif  // SLDNET_UNPOOLING_LAYER_HPP_

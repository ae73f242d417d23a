// PyramidPooling: for each entry of pyramid_pooling_param.bins, one top with
// the input's averages over a grid of that many cells each way. The cells
// follow from the input's size, so one net takes any photo.
#ifndef SLDNET_PYRAMID_POOLING_LAYER_HPP_
#define SLDNET_PYRAMID_POOLING_LAYER_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class PyramidPoolingLayer : public TensorLayer {
 public:
  using TensorLayer::TensorLayer;

  const char* type() const override { return "PyramidPooling"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int MinTopBlobs() const override { return 1; }
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int) const override { return Need::kBf16; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;
};

}  // namespace sldnet

#endif  // SLDNET_PYRAMID_POOLING_LAYER_HPP_

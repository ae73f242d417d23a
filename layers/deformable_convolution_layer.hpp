// DeformableConvolution (Dai et al., 2017): a convolution whose taps each read
// the input at a learned offset from their usual place.
//
// Bottoms are the data and the offsets, N x (G * kh * kw * 2) x Ho x Wo, as
// (dy, dx) for each tap. Each of the G offset groups moves an equal share of
// the input channels. Samples are bilinear, and pixels outside the image count
// as zero. The options and blobs are Convolution's, so its weights load by
// name.
#ifndef SLDNET_DEFORMABLE_CONVOLUTION_LAYER_HPP_
#define SLDNET_DEFORMABLE_CONVOLUTION_LAYER_HPP_

#include <memory>
#include <vector>

#include "caffe/layers/base_conv_layer.hpp"
#include "fast/convolution_block.hpp"

namespace sldnet {

class DeformableConvolutionLayer : public caffe::BaseConvolutionLayer<float> {
 public:
  using BaseConvolutionLayer::BaseConvolutionLayer;

  const char* type() const override { return "DeformableConvolution"; }
  int ExactNumBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  bool EqualNumBottomTopBlobs() const override { return false; }

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override {
    block_->Reshape(bottom, top);
  }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override {
    block_->Forward(bottom, top);
  }
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override {
    block_->Backward(top, propagate_down, bottom);
  }
  void Forward_gpu(const Blobs& bottom, const Blobs& top) override {
    block_->Forward(bottom, top);
  }
  void Backward_gpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override {
    block_->Backward(top, propagate_down, bottom);
  }
  bool reverse_dimensions() override { return false; }
  // Only the base class's Reshape calls this.
  void compute_output_shape() override {}

 private:
  std::unique_ptr<ConvolutionBlock> block_;
};

}  // namespace sldnet

#endif  // SLDNET_DEFORMABLE_CONVOLUTION_LAYER_HPP_

// A convolution together with the layers that follow it, as one pass.
//
// Frozen BatchNorm and Scale fold into the weights, in training too: Scale's
// gradient follows from that of the folded weights, so the activations between
// the layers are never needed.
#ifndef SLDNET_FAST_CONVOLUTION_BLOCK_HPP_
#define SLDNET_FAST_CONVOLUTION_BLOCK_HPP_

#include <memory>
#include <optional>
#include <vector>

#include "cpu/convolution_kernel.hpp"
#include "fast/channel_affine.hpp"
#include "gpu/convolution.hpp"

namespace sldnet {

class ConvolutionBlock : public StandIn {
 public:
  // Bottoms: the convolution's own (or the pyramid's map and bins), and then
  // the residual.
  struct Parts {
    Layer* convolution;
    Layer* batch_norm = nullptr;
    Layer* scale = nullptr;
    bool residual = false;
    bool relu = false;
    // Set if the convolution's input is a map joined with enlarged bins.
    const caffe::ResizeParameter* pyramid = nullptr;
  };

  explicit ConvolutionBlock(const Parts& parts);

  void Configure(const Settings& settings) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int bottom) const override {
    return bottom == 0 ? Need::kBf16 : Need::kFp32;
  }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;

 private:
  void MakeKernel();
  void CheckOffsets(const Blob& offsets, const Shape& output) const;
  gpu::ConvolutionInputs PrepareGpu(const Blobs& bottom);
  void FoldIfChanged();
  Filter FoldedFilter() const;
  void AddParameterGradients(const float* folded_gradient,
                             const std::vector<float>& sums);

  Parts parts_;
  Geometry geometry_;
  bool deformable_;
  std::unique_ptr<ConvolutionKernel> kernel_;
  std::unique_ptr<gpu::Convolution> gpu_kernel_;
  ChannelAffine affine_;
  // What the parameters gave when their memories had these versions.
  std::vector<std::uint64_t> versions_;
  std::optional<Filter> filter_;
  std::vector<float> bias_;
};

}  // namespace sldnet

#endif  // SLDNET_FAST_CONVOLUTION_BLOCK_HPP_

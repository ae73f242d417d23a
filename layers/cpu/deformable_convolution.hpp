// Deformable convolution on the CPU. Its inputs are the data and fp32 offsets.
//
// Forward, each thread samples a tile of positions that stays in its cache and
// multiplies it at once. Backward, each thread takes input channels of
// its own, so that scattering needs no atomics and repeats bit for bit.
#ifndef SLDNET_CPU_DEFORMABLE_CONVOLUTION_HPP_
#define SLDNET_CPU_DEFORMABLE_CONVOLUTION_HPP_

#include <vector>

#include "cpu/convolution_kernel.hpp"

namespace sldnet {

class DeformableConvolution : public ConvolutionKernel {
 public:
  explicit DeformableConvolution(const Geometry& geometry)
      : geometry_(geometry) {}

  Tensor Forward(const std::vector<Tensor>& inputs, Filter* filter,
                 const Epilogue& epilogue) const override;
  void Backward(const std::vector<Tensor>& inputs, const Tensor& dy,
                Filter* filter, Gradients* gradients) const override;

 private:
  Geometry geometry_;
};

}  // namespace sldnet

#endif  // SLDNET_CPU_DEFORMABLE_CONVOLUTION_HPP_

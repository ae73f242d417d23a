// 3 x 3 convolution in fp32 by Winograd's F(4 x 4, 3 x 3). A tile of 16 outputs
// takes 36 products for each pair of channels, in place of 144.
#ifndef SLDNET_CPU_WINOGRAD_CONVOLUTION_HPP_
#define SLDNET_CPU_WINOGRAD_CONVOLUTION_HPP_

#include <vector>

#include "cpu/convolution_kernel.hpp"

namespace sldnet {

class WinogradConvolution : public ConvolutionKernel {
 public:
  // Whether it can do this convolution, and faster than oneDNN.
  static bool Suits(const Geometry& geometry, const Tensor& x);

  WinogradConvolution(const Geometry& geometry, const FilterPart& part)
      : geometry_(geometry), part_(part) {}

  Tensor Forward(const std::vector<Tensor>& inputs, Filter* filter,
                 const Epilogue& epilogue) const override;
  void Backward(const std::vector<Tensor>& inputs, const Tensor& dy,
                Filter* filter, Gradients* gradients) const override;

 private:
  const void* TransformedWeights(Filter* filter) const;
  void WeightGradient(const Tensor& x, const Tensor& dy, float* gradient) const;

  Geometry geometry_;
  FilterPart part_;
};

}  // namespace sldnet

#endif  // SLDNET_CPU_WINOGRAD_CONVOLUTION_HPP_

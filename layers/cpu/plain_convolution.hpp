// Convolution through oneDNN, or by Winograd's method where that is faster.
#ifndef SLDNET_CPU_PLAIN_CONVOLUTION_HPP_
#define SLDNET_CPU_PLAIN_CONVOLUTION_HPP_

#include <vector>

#include "cpu/convolution_kernel.hpp"

namespace sldnet {

Primitive ForwardConvolution(const Geometry& geometry, const Shape& input,
                             Type type, const Epilogue& epilogue);

class PlainConvolution : public ConvolutionKernel {
 public:
  // The filter may have more input channels than the geometry, which then uses
  // the first ones.
  PlainConvolution(const Geometry& geometry, Index filter_inputs);

  Tensor Forward(const std::vector<Tensor>& inputs, Filter* filter,
                 const Epilogue& epilogue) const override;
  void Backward(const std::vector<Tensor>& inputs, const Tensor& dy,
                Filter* filter, Gradients* gradients) const override;

 private:
  Tensor InputGradient(const Tensor& x, const Tensor& dy, Filter* filter) const;
  void WeightGradient(const Tensor& x, const Tensor& dy, float* gradient) const;
  void WeightGradientByTaps(const Tensor& x, const Tensor& dy,
                            float* gradient) const;

  Geometry geometry_;
  FilterPart part_;
};

}  // namespace sldnet

#endif  // SLDNET_CPU_PLAIN_CONVOLUTION_HPP_

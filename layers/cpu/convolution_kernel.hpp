// What the plain, deformable and pyramid convolutions have in common.
#ifndef SLDNET_CPU_CONVOLUTION_KERNEL_HPP_
#define SLDNET_CPU_CONVOLUTION_KERNEL_HPP_

#include <vector>

#include "cpu/filter.hpp"
#include "sampling.hpp"

namespace sldnet {

struct Geometry {
  Window y, x;
  Index inputs = 0, outputs = 0, groups = 1;
  // Whether equal windows must give equal bits, wherever they lie.
  bool keeps_ties = false;

  Index taps() const { return y.kernel * x.kernel; }
  Shape OutputShape(const Shape& input) const {
    return {input.n, outputs, y.OutputSize(input.h), x.OutputSize(input.w)};
  }
};

// What happens to each sum before it is stored.
struct Epilogue {
  const float* bias = nullptr;
  Tensor residual;
  bool relu = false;
  Type type = Type::kFp32;
};

// The gradients that a backward pass is asked for, and its answers.
struct Gradients {
  std::vector<bool> wanted;
  std::vector<Tensor> inputs;
  // Overwritten, in Caffe's order, unless null.
  float* weights = nullptr;
};

// Products are taken in the type of inputs[0], which dy has too.
class ConvolutionKernel {
 public:
  virtual ~ConvolutionKernel() = default;
  virtual Tensor Forward(const std::vector<Tensor>& inputs, Filter* filter,
                         const Epilogue& epilogue) const = 0;
  virtual void Backward(const std::vector<Tensor>& inputs, const Tensor& dy,
                        Filter* filter, Gradients* gradients) const = 0;
};

}  // namespace sldnet

#endif  // SLDNET_CPU_CONVOLUTION_KERNEL_HPP_

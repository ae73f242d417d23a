// What the plain and the deformable convolution have in common on the GPU.
#ifndef SLDNET_GPU_CONVOLUTION_HPP_
#define SLDNET_GPU_CONVOLUTION_HPP_

#include <memory>

#include "cpu/convolution_kernel.hpp"
#include "gpu/passes.hpp"

namespace sldnet::gpu {

// Pointers are to device memory, in Caffe's layout.
struct ConvolutionInputs {
  Shape shape;
  const float* data;
  const float* weights;
  const float* offsets = nullptr;
  Index offset_groups = 0;
};

// Null where it is not wanted. That of the weights is added to.
struct ConvolutionGradients {
  float *data, *weights, *offsets;
};

class Convolution {
 public:
  virtual ~Convolution() = default;
  virtual void Forward(const ConvolutionInputs& in, float* y) = 0;
  virtual void Backward(const ConvolutionInputs& in, const float* dy,
                        const ConvolutionGradients& out) = 0;
};

std::unique_ptr<Convolution> NewPlainConvolution(const Geometry& geometry,
                                                 Math math);
std::unique_ptr<Convolution> NewDeformableConvolution(const Geometry& geometry,
                                                      Math math);

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_CONVOLUTION_HPP_

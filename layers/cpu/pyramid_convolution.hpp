// PSPNet's head: a convolution over a map joined with its enlarged pyramid
// bins. Its inputs are the map, and then each level's bins in fp32, not
// enlarged.
//
// Enlarging is linear, so the bins can go through their weights first, once for
// each tap, and be spread over the map afterwards. That is 50 positions in
// place of thousands, and halves the largest convolution of the net.
#ifndef SLDNET_CPU_PYRAMID_CONVOLUTION_HPP_
#define SLDNET_CPU_PYRAMID_CONVOLUTION_HPP_

#include <vector>

#include "cpu/convolution_kernel.hpp"

namespace sldnet {

class PyramidConvolution : public ConvolutionKernel {
 public:
  PyramidConvolution(const Geometry& geometry, bool align_corners)
      : geometry_(geometry), align_corners_(align_corners) {}

  // The epilogue has no residual.
  Tensor Forward(const std::vector<Tensor>& inputs, Filter* filter,
                 const Epilogue& epilogue) const override;
  void Backward(const std::vector<Tensor>& inputs, const Tensor& dy,
                Filter* filter, Gradients* gradients) const override;

 private:
  Geometry geometry_;
  bool align_corners_;
};

}  // namespace sldnet

#endif  // SLDNET_CPU_PYRAMID_CONVOLUTION_HPP_

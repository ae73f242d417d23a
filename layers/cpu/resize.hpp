// Resizing of channels-last tensors.
#ifndef SLDNET_CPU_RESIZE_HPP_
#define SLDNET_CPU_RESIZE_HPP_

#include <vector>

#include "cpu/tensor.hpp"
#include "sampling.hpp"

namespace sldnet {

// One sample for each output row or column.
std::vector<LinearSample> LinearSamples(Index output_size, Index input_size,
                                        bool align_corners);

Tensor ResizeBilinear(const Tensor& x, const Shape& output, bool align_corners);
Tensor ResizeNearest(const Tensor& x, const Shape& output, bool align_corners);
// The gradient of ResizeBilinear's input, in fp32.
Tensor ResizeGradient(const Tensor& dy, const Shape& input, bool align_corners);

}  // namespace sldnet

#endif  // SLDNET_CPU_RESIZE_HPP_

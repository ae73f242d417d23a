// Kernels that several layers use. Pointers are to device memory, in Caffe's
// layout.
#ifndef SLDNET_GPU_MAPS_HPP_
#define SLDNET_GPU_MAPS_HPP_

#include <vector>

#include "net/blob_tensor.hpp"

namespace sldnet::gpu {

void ResizeBilinear(const float* x, Shape input, float* y, Shape output,
                    bool align_corners);
void ResizeNearest(const float* x, Shape input, float* y, Shape output,
                   bool align_corners);
void ResizeGradient(const float* dy, Shape output, float* dx, Shape input,
                    bool align_corners);

// Across each pixel's channels, in place.
void Softmax(float* values, Shape shape);

// Each of `count` matrices of rows x columns.
void Transpose(const float* from, Index count, Index rows, Index columns,
               float* to);

// For bottoms that the result does not depend on smoothly, or at all.
void ZeroGradients(const std::vector<bool>& propagate_down, const Blobs& bottom,
                   std::size_t first);

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_MAPS_HPP_

// A convolution's Epilogue, for the kernels that do not leave it to oneDNN.
#ifndef SLDNET_CPU_EPILOGUE_HPP_
#define SLDNET_CPU_EPILOGUE_HPP_

#include <cmath>

#include "cpu/number.hpp"
#include "cpu/parallel.hpp"

namespace sldnet {

// Stores one pixel's `width` sums. The residual may be null.
template <typename T>
void FinishRow(const float* sums, Index width, const float* bias,
               const T* residual, bool relu, T* y) {
  const float floor = relu ? 0 : -INFINITY;
  if (residual) {
#pragma omp simd
    for (Index o = 0; o < width; ++o) {
      y[o] = Narrow<T>(AtLeast(sums[o] + bias[o] + Widen(residual[o]), floor));
    }
  } else {
#pragma omp simd
    for (Index o = 0; o < width; ++o) {
      y[o] = Narrow<T>(AtLeast(sums[o] + bias[o], floor));
    }
  }
}

}  // namespace sldnet

#endif  // SLDNET_CPU_EPILOGUE_HPP_

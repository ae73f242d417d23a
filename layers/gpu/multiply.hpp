// Matrix products, by cuBLAS.
#ifndef SLDNET_GPU_MULTIPLY_HPP_
#define SLDNET_GPU_MULTIPLY_HPP_

#include "cpu/parallel.hpp"
#include "gpu/passes.hpp"

namespace sldnet::gpu {

// Row-major matrices of one shape, one after the other in device memory.
struct Matrices {
  const float* values;
  Index rows, columns;
  bool transposed = false;

  Matrices T() const { return {values, rows, columns, !transposed}; }
};

// c = scale * a * b + keep * c, for each of `count` pairs.
void Multiply(Math math, Index count, const Matrices& a, const Matrices& b,
              float* c, float scale = 1, float keep = 0);

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_MULTIPLY_HPP_

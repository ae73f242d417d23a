// What nvcc would provide to a .cu file.
#ifndef SLDNET_MOCK_KERNELS_HPP_
#define SLDNET_MOCK_KERNELS_HPP_

#include <cuda_runtime.h>
#include <math.h>

#include <type_traits>
#include <utility>

#include "device.hpp"

inline thread_local uint3 blockIdx, threadIdx, blockDim, gridDim;

namespace mock {

// as_cpp.py turns each launch into a loop over one of these. Threads run last
// to first, so that a kernel cannot lean on their order.
class Grid {
 public:
  Grid(unsigned blocks, unsigned threads, int = 0, cudaStream_t = nullptr) {
    Expect(blocks > 0 && blocks < 1u << 31 && threads > 0 && threads <= 1024,
           "a launch has 1 to 2^31 - 1 blocks of 1 to 1024 threads");
    blockIdx.x = gridDim.x = blocks;
    blockDim.x = threads;
    threadIdx.x = 0;
  }

  bool Next() {
    if (threadIdx.x-- > 0) return true;
    threadIdx.x = blockDim.x - 1;
    return blockIdx.x-- > 0;
  }

 private:
  Access access_;
};

}  // namespace mock

template <typename A, typename B>
std::common_type_t<A, B> max(A a, B b) {
  return a < b || a != a ? b : a;
}
template <typename A, typename B>
std::common_type_t<A, B> min(A a, B b) {
  return b < a || a != a ? b : a;
}

template <typename T>
T atomicAdd(T* place, T value) {
  return std::exchange(*place, *place + value);
}
template <typename T>
T atomicMax(T* place, T value) {
  return std::exchange(*place, max(*place, value));
}
template <typename T>
T atomicCAS(T* place, T expected, std::decay_t<T> value) {
  return std::exchange(*place, *place == expected ? value : *place);
}

inline unsigned __float_as_uint(float x) {
  return __builtin_bit_cast(unsigned, x);
}
inline float __uint_as_float(unsigned x) {
  return __builtin_bit_cast(float, x);
}
inline long long __double_as_longlong(double x) {
  return __builtin_bit_cast(long long, x);
}
inline double __longlong_as_double(long long x) {
  return __builtin_bit_cast(double, x);
}

// Stock Caffe's N-dimensional im2col is the one kernel that has it.
inline void __syncthreads() {
  mock::Expect(false, "no thread waits for others");
}

#endif  // SLDNET_MOCK_KERNELS_HPP_

// The one way in which our kernels are launched: a thread for each value of a
// shape, with no shared memory and no waiting for other threads.
#ifndef SLDNET_GPU_FOR_EACH_CUH_
#define SLDNET_GPU_FOR_EACH_CUH_

#include "cpu/tensor.hpp"
#include "gpu/scratch.hpp"

namespace sldnet::gpu {

// A value's index in Caffe's layout, and its place on each axis.
struct Place {
  Index i, n, c, y, x;
};

template <typename Visit>
__global__ void VisitEach(Shape shape, Index count, Visit visit) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const Index row = i / shape.w, plane = row / shape.h;
  visit(Place{i, plane / shape.c, plane % shape.c, row % shape.h, i % shape.w});
}

// `visit` is a __device__ lambda. nvcc allows those in free functions, and not
// in a layer's protected methods.
template <typename Visit>
void ForEach(const Shape& shape, Visit visit) {
  constexpr unsigned kThreads = 256;
  const Index count = shape.count();
  if (count == 0) return;
  const unsigned blocks = DivideUp(count, kThreads);
  VisitEach<Visit><<<blocks, kThreads>>>(shape, count, visit);
  CUDA_CHECK(cudaGetLastError());
}

inline Shape Row(Index count) { return {1, 1, 1, count}; }

// Adds term(n, c, pixel), over all images and pixels, to totals[c]. The order
// of the additions is fixed.
template <typename T, typename Term>
void AddChannelSums(const Shape& shape, Term term, T* totals) {
  const Index images = shape.n, channels = shape.c, pixels = shape.h * shape.w;
  const Index lanes = std::min<Index>(pixels, 256);
  const Scratch<T> scratch(channels * lanes);
  T* partial = scratch.get();
  ForEach({1, channels, 1, lanes}, [=] __device__(Place p) {
    T sum{};
    for (Index n = 0; n < images; ++n) {
      for (Index i = p.x; i < pixels; i += lanes) sum += term(n, p.c, i);
    }
    partial[p.i] = sum;
  });
  ForEach(Row(channels), [=] __device__(Place p) {
    T sum{};
    for (Index i = 0; i < lanes; ++i) sum += partial[p.i * lanes + i];
    totals[p.i] += sum;
  });
}

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_FOR_EACH_CUH_

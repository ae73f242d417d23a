#include "gpu/device.hpp"

#include "caffe/common.hpp"

namespace sldnet::gpu {

std::optional<int> Current() {
  if (caffe::Caffe::mode() == caffe::Caffe::CPU) return {};
  int device = 0;
#ifndef CPU_ONLY
  CUDA_CHECK(cudaGetDevice(&device));
#endif
  return device;
}

void Synchronize() {
#ifndef CPU_ONLY
  if (Current()) CUDA_CHECK(cudaDeviceSynchronize());
#endif
}

}  // namespace sldnet::gpu

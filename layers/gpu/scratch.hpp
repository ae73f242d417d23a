// Device memory for the length of one pass. All work goes to the default
// stream, so memory may be given back while kernels that use it are queued.
#ifndef SLDNET_GPU_SCRATCH_HPP_
#define SLDNET_GPU_SCRATCH_HPP_

#include <vector>

#include "caffe/common.hpp"
#include "cpu/parallel.hpp"

namespace sldnet::gpu {

// Otherwise the pool returns its memory whenever the host waits for the device.
inline void KeepFreedMemory() {
  thread_local int prepared = -1;
  int device;
  CUDA_CHECK(cudaGetDevice(&device));
  if (device == prepared) return;
  cudaMemPool_t pool;
  std::uint64_t all = UINT64_MAX;
  CUDA_CHECK(cudaDeviceGetDefaultMemPool(&pool, device));
  CUDA_CHECK(
      cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
  prepared = device;
}

template <typename T = float>
class Scratch {
 public:
  explicit Scratch(Index count) : count_(count) {
    if (count == 0) return;
    KeepFreedMemory();
    CUDA_CHECK(cudaMallocAsync(&memory_, bytes(), /*stream=*/nullptr));
  }
  explicit Scratch(const std::vector<T>& values) : Scratch(values.size()) {
    CUDA_CHECK(cudaMemcpy(memory_, values.data(), bytes(), cudaMemcpyDefault));
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (memory_) cudaFreeAsync(memory_, /*stream=*/nullptr);
  }

  T* get() const { return static_cast<T*>(memory_); }
  T* Zeroed() const {
    CUDA_CHECK(cudaMemset(memory_, 0, bytes()));
    return get();
  }
  // Waits for the queued kernels.
  std::vector<T> Download() const {
    std::vector<T> values(count_);
    CUDA_CHECK(cudaMemcpy(values.data(), memory_, bytes(), cudaMemcpyDefault));
    return values;
  }

 private:
  std::size_t bytes() const { return count_ * sizeof(T); }

  Index count_;
  void* memory_ = nullptr;
};

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_SCRATCH_HPP_

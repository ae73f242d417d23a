// What a layer's header needs to know of the GPU, in builds with and without.
#ifndef SLDNET_GPU_PASSES_HPP_
#define SLDNET_GPU_PASSES_HPP_

#ifdef CPU_ONLY
#define SLDNET_GPU_PASSES static_assert(true)
#else
#define SLDNET_GPU_PASSES                                                      \
  void Forward_gpu(const Blobs& bottom, const Blobs& top) override;            \
  void Backward_gpu(const Blobs& top, const std::vector<bool>& propagate_down, \
                    const Blobs& bottom) override
#endif

namespace sldnet::gpu {

// What the factors of a product may be rounded to. Blobs and sums are fp32.
enum class Math { kFp32, kTf32, kBf16 };

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_PASSES_HPP_

// Library handles, each of which serves one thread on one device. A thread that
// ends leaves its handles to the next. None is ever destroyed, because that
// can crash while the process exits.
#ifndef SLDNET_GPU_HANDLES_HPP_
#define SLDNET_GPU_HANDLES_HPP_

#include <map>
#include <mutex>

#include "caffe/common.hpp"

namespace sldnet::gpu {

// This thread's handle for its current device.
template <typename Handle>
Handle ThreadHandle(void (*create)(Handle*)) {
  static auto& mutex = *new std::mutex;
  static auto& spare = *new std::multimap<int, Handle>;
  thread_local struct Held : std::map<int, Handle> {
    ~Held() {
      const std::lock_guard lock(mutex);
      spare.insert(this->begin(), this->end());
    }
  } held;

  int device;
  CUDA_CHECK(cudaGetDevice(&device));
  if (const auto own = held.find(device); own != held.end()) return own->second;
  const std::lock_guard lock(mutex);
  if (auto left = spare.extract(device)) return held[device] = left.mapped();
  Handle fresh;
  create(&fresh);
  return held[device] = fresh;
}

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_HANDLES_HPP_

// The state of this thread's GPU, in builds with and without one.
#ifndef SLDNET_GPU_DEVICE_HPP_
#define SLDNET_GPU_DEVICE_HPP_

#include <optional>

namespace sldnet::gpu {

// The device that this thread's nets run on. None in CPU mode.
std::optional<int> Current();
// Waits for the work that is queued on it.
void Synchronize();

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_DEVICE_HPP_

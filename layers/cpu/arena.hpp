// Memory for activations and scratch. A step frees and allocates gigabytes, and
// malloc would hand each block back to the kernel and fault it in again.
#ifndef SLDNET_CPU_ARENA_HPP_
#define SLDNET_CPU_ARENA_HPP_

#include <cstddef>
#include <memory>

namespace sldnet {

using Buffer = std::shared_ptr<void>;

// Uninitialised, and aligned to a cache line.
Buffer Allocate(std::size_t bytes);

}  // namespace sldnet

#endif  // SLDNET_CPU_ARENA_HPP_

// Memory, devices, streams and events. Fresh memory is NaN, and so is a margin
// around it, which must be intact when it is freed.
#include <cuda_runtime.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "device.hpp"

namespace mock {
namespace {

constexpr int kDevices = 2;
constexpr std::size_t kCapacity = std::size_t{16} << 30;
constexpr std::size_t kMargin = 256;
constexpr char kFill = -1;

struct Block {
  std::size_t bytes;
  int device;
};

struct Memory {
  char* const start = static_cast<char*>(
      mmap(nullptr, kCapacity, PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  // Large pages make each change of protection far quicker.
  const int advice = madvise(start, kCapacity, MADV_HUGEPAGE);
  std::size_t used = 0;
  int accesses = 0;
  std::recursive_mutex mutex;
  std::map<const char*, Block> live;
  std::map<std::size_t, std::vector<char*>> free_by_size;

  bool Holds(const void* p) const {
    return p >= start && p < start + kCapacity;
  }
};

Memory& memory = *new Memory;  // Outlives all that is freed at exit.
thread_local int device = 0;
using Lock = std::lock_guard<std::recursive_mutex>;
using Clock = std::chrono::steady_clock;

std::size_t Padded(std::size_t bytes) {
  std::size_t step = kMargin;
  while (step * 8 < bytes) step *= 2;
  return (bytes + step - 1) / step * step + 2 * kMargin;
}

}  // namespace

Access::Access() {
  const Lock lock(memory.mutex);
  if (memory.accesses++) return;
  mprotect(memory.start, kCapacity, PROT_READ | PROT_WRITE);
}

Access::~Access() {
  const Lock lock(memory.mutex);
  if (--memory.accesses == 0) mprotect(memory.start, kCapacity, PROT_NONE);
}

void Expect(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "The mock device expects that %s.\n", rule);
  std::abort();
}

void ExpectOnDevice(const void* values, std::size_t bytes) {
  if (bytes == 0) return;
  const Lock lock(memory.mutex);
  const char* first = static_cast<const char*>(values);
  auto block = memory.live.upper_bound(first);
  Expect(block != memory.live.begin(), "an array lies in device memory");
  --block;
  Expect(first + bytes <= block->first + block->second.bytes,
         "an array lies within one allocation");
  Expect(block->second.device == device, "an array is on the current device");
}

}  // namespace mock

using namespace mock;

cudaError_t cudaMalloc(void** result, size_t bytes) {
  const Access access;
  const Lock lock(memory.mutex);
  const std::size_t size = Padded(bytes);
  std::vector<char*>& spare = memory.free_by_size[size];
  if (spare.empty()) {
    if (memory.used + size > kCapacity) return cudaErrorMemoryAllocation;
    spare.push_back(memory.start + memory.used);
    memory.used += size;
  }
  char* values =
      static_cast<char*>(std::memset(spare.back(), kFill, size)) + kMargin;
  spare.pop_back();
  memory.live[values] = {bytes, device};
  *result = values;
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  if (!pointer) return cudaSuccess;
  const Access access;
  const Lock lock(memory.mutex);
  char* values = static_cast<char*>(pointer);
  Expect(memory.live.count(values), "what is freed was allocated");
  const std::size_t bytes = memory.live[values].bytes;
  Expect(std::count(values - kMargin, values, kFill) == kMargin &&
             std::count(values + bytes, values + bytes + kMargin, kFill) ==
                 kMargin,
         "nothing is written outside an allocation");
  memory.live.erase(values);
  memory.free_by_size[Padded(bytes)].push_back(values - kMargin);
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** result, size_t bytes, cudaStream_t) {
  return cudaMalloc(result, bytes);
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) {
  return cudaFree(pointer);
}
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t*, int) {
  return cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
  return cudaSuccess;
}
cudaError_t cudaMallocHost(void** result, size_t bytes) {
  *result = std::malloc(bytes);
  return cudaSuccess;
}
cudaError_t cudaFreeHost(void* pointer) {
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes,
                       cudaMemcpyKind) {
  const Access access;
  if (memory.Holds(to)) ExpectOnDevice(to, bytes);
  if (memory.Holds(from)) ExpectOnDevice(from, bytes);
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}
cudaError_t cudaMemset(void* values, int byte, size_t bytes) {
  const Access access;
  std::memset(OnDevice(static_cast<char*>(values), bytes), byte, bytes);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* result) {
  *result = device;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int wanted) {
  if (wanted < 0 || wanted >= kDevices) return cudaErrorInvalidDevice;
  device = wanted;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  std::strcpy(properties->name, "mock");
  properties->major = 9;
  return cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }

cudaError_t cudaStreamCreate(cudaStream_t*) { return cudaSuccess; }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned) {
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

struct CUevent_st {
  Clock::time_point time;
};
cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  event->time = Clock::now();
  return cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t from, cudaEvent_t to) {
  *ms = std::chrono::duration<float, std::milli>(to->time - from->time).count();
  return cudaSuccess;
}

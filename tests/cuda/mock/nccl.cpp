// NCCL between the threads of one process.
#include <nccl.h>
#include <pthread.h>

#include <cstring>
#include <memory>
#include <vector>

#include "device.hpp"

namespace {

struct Team {
  explicit Team(int size) : arrays(size) {
    pthread_barrier_init(&barrier, nullptr, size);
  }
  void Meet() { pthread_barrier_wait(&barrier); }

  pthread_barrier_t barrier;
  std::vector<const void*> arrays;
};

}  // namespace

struct ncclComm {
  std::shared_ptr<Team> team;
  int rank;

  // The sum of the arrays of ranks `first` to `last`, for every rank.
  template <typename T>
  void Add(const T* own, T* result, size_t count, int first, int last) {
    const mock::Access access;
    team->arrays[rank] = mock::OnDevice(own, count);
    team->Meet();
    std::vector<T> sums(count);
    for (int other = first; other <= last; ++other) {
      const T* values = static_cast<const T*>(team->arrays[other]);
      for (size_t i = 0; i < count; ++i) sums[i] += values[i];
    }
    team->Meet();
    std::memcpy(mock::OnDevice(result, count), sums.data(), count * sizeof(T));
  }

  ncclResult_t Add(ncclDataType_t type, const void* own, void* result,
                   size_t count, int first, int last) {
    type == ncclFloat
        ? Add((const float*)own, (float*)result, count, first, last)
        : Add((const double*)own, (double*)result, count, first, last);
    return ncclSuccess;
  }
};

ncclResult_t ncclCommInitAll(ncclComm_t* ranks, int count, const int*) {
  const auto team = std::make_shared<Team>(count);
  for (int rank = 0; rank < count; ++rank)
    ranks[rank] = new ncclComm{team, rank};
  return ncclSuccess;
}
ncclResult_t ncclCommDestroy(ncclComm_t rank) {
  delete rank;
  return ncclSuccess;
}
ncclResult_t ncclBcast(void* values, size_t count, ncclDataType_t type,
                       int root, ncclComm_t rank, cudaStream_t) {
  return rank->Add(type, values, values, count, root, root);
}
ncclResult_t ncclAllReduce(const void* own, void* result, size_t count,
                           ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t rank, cudaStream_t) {
  mock::Expect(operation == ncclSum, "arrays are summed");
  return rank->Add(type, own, result, count, 0, rank->team->arrays.size() - 1);
}

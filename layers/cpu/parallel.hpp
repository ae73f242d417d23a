// Threads and instruction sets. A kernel is a lambda with plain loops; it is
// compiled once for each instruction set, and one is chosen at run time.
#ifndef SLDNET_CPU_PARALLEL_HPP_
#define SLDNET_CPU_PARALLEL_HPP_

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace sldnet {

using Index = std::int64_t;

enum class Isa { kBaseline, kAvx2, kAvx512 };

// Follows oneDNN, so that ONEDNN_MAX_CPU_ISA caps our kernels too.
Isa ActiveIsa();
bool HasNativeBf16();

namespace detail {

#if defined(__x86_64__)
template <typename Kernel>
__attribute__((flatten, noinline,
               target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,"
                      "prefer-vector-width=512"))) void RunAvx512(Kernel kernel,
                                                                  Index begin,
                                                                  Index end) {
  kernel(begin, end);
}

template <typename Kernel>
__attribute__((flatten, noinline, target("avx2,fma"))) void RunAvx2(
    Kernel kernel, Index begin, Index end) {
  kernel(begin, end);
}
#endif

}  // namespace detail

// Calls kernel(begin, end) on this thread, in the best instruction set. Kernels
// capture by value, which lets the compiler keep their variables in registers.
template <typename Kernel>
void Vectorised(Index begin, Index end, const Kernel& kernel) {
#if defined(__x86_64__)
  const Isa isa = ActiveIsa();
  if (isa == Isa::kAvx512) return detail::RunAvx512(kernel, begin, end);
  if (isa == Isa::kAvx2) return detail::RunAvx2(kernel, begin, end);
#endif
  kernel(begin, end);
}

inline Index DivideUp(Index count, Index size) {
  return (count + size - 1) / size;
}

// Calls kernel(begin, end) on one share of [0, count) for each thread. `cost`,
// the values that one item touches, keeps small jobs on one thread. Shares
// depend on the thread count alone, so results repeat bit for bit.
template <typename Kernel>
void ParallelFor(Index count, Index cost, const Kernel& kernel) {
  constexpr Index kWorthThreads = 1 << 14;
  if (count < 2 || omp_in_parallel() || count * cost < kWorthThreads) {
    return Vectorised(0, count, kernel);
  }
#pragma omp parallel
  {
    const Index share = omp_get_thread_num(), shares = omp_get_num_threads();
    const Index begin = count * share / shares;
    const Index end = count * (share + 1) / shares;
    if (begin < end) Vectorised(begin, end, kernel);
  }
}

}  // namespace sldnet

#endif  // SLDNET_CPU_PARALLEL_HPP_

#include "cpu/parallel.hpp"

#include <dnnl.h>

namespace sldnet {
namespace {

// oneDNN's levels are bit sets: each one includes those below it.
bool Includes(dnnl_cpu_isa_t level) {
  static const dnnl_cpu_isa_t effective = dnnl_get_effective_cpu_isa();
  return (effective & level) == level;
}

}  // namespace

Isa ActiveIsa() {
  if (Includes(dnnl_cpu_isa_avx512_core)) return Isa::kAvx512;
  return Includes(dnnl_cpu_isa_avx2) ? Isa::kAvx2 : Isa::kBaseline;
}

bool HasNativeBf16() { return Includes(dnnl_cpu_isa_avx512_core_bf16); }

}  // namespace sldnet

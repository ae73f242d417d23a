#include "gpu/for_each.cuh"
#include "solver/adam_rule.hpp"

namespace sldnet {

template <typename Dtype>
bool ApplyOnGpu(const std::vector<AdamRule<Dtype>>& rules) {
  const gpu::Scratch<unsigned> flag(1);
  unsigned* spoiled = flag.Zeroed();
  for (const AdamRule<Dtype>& rule : rules) {
    gpu::ForEach(gpu::Row(rule.count), [=] __device__(gpu::Place p) {
      if (!rule.Apply(p.i)) atomicMax(spoiled, 1u);
    });
  }
  return !flag.Download()[0];
}

template bool ApplyOnGpu(const std::vector<AdamRule<float>>&);
template bool ApplyOnGpu(const std::vector<AdamRule<double>>&);

}  // namespace sldnet

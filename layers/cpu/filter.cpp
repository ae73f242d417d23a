#include "cpu/filter.hpp"

namespace sldnet {

const void* Filter::Packed(const FilterPart& part, const Layout& layout) {
  return Derived(part, layout, [&](const float* weights, void* values) {
    Reorder(part.layout(), weights, layout, values);
  });
}

const void* Filter::Derived(
    const FilterPart& part, const Layout& layout,
    const std::function<void(const float*, void*)>& derive) {
  for (const Copy& copy : copies_) {
    if (copy.offset == part.offset && copy.layout == layout) {
      return copy.values.get();
    }
  }
  // oneDNN's choice of layout changes with the photo's size: keep the newest.
  const auto same_part = [&](const Copy& copy) {
    return copy.offset == part.offset;
  };
  copies_.erase(std::remove_if(copies_.begin(), copies_.end(), same_part),
                copies_.end());
  const Buffer values = Allocate(layout.get_size());
  derive(Multiplied() + part.offset, values.get());
  copies_.push_back({part.offset, layout, values});
  return values.get();
}

const float* Filter::Multiplied() {
  if (multipliers_.empty()) return weights_;
  if (!multiplied_) {
    multiplied_ = Allocate(count_ * sizeof(float));
    float* out = static_cast<float*>(multiplied_.get());
    const float *in = weights_, *multipliers = multipliers_.data();
    const Index outputs = multipliers_.size(), row = count_ / outputs;
    ParallelFor(outputs, row, [=](Index begin, Index end) {
      for (Index o = begin; o < end; ++o) {
        const float multiplier = multipliers[o];
#pragma omp simd
        for (Index i = o * row; i < (o + 1) * row; ++i) {
          out[i] = in[i] * multiplier;
        }
      }
    });
  }
  return static_cast<const float*>(multiplied_.get());
}

}  // namespace sldnet

// A convolution's weights, in whichever layouts its kernels ask for.
#ifndef SLDNET_CPU_FILTER_HPP_
#define SLDNET_CPU_FILTER_HPP_

#include <functional>
#include <vector>

#include "cpu/onednn.hpp"

namespace sldnet {

// Some of the values of an array in Caffe's order: output, input, y, x.
struct FilterPart {
  Dims dims, strides;
  Index offset = 0;

  Layout layout() const { return Layout(dims, ToDnnl(Type::kFp32), strides); }
  // Copies `source`, which holds this part in another layout, into `whole`.
  void Fill(const Layout& from, const void* source, float* whole) const {
    Reorder(from, source, layout(), whole + offset);
  }
};

// The layout [tap][output][input] of a filter part with four axes.
inline Layout TapMajor(const FilterPart& part, Type type) {
  return Layout(part.dims, ToDnnl(type), Tag::cdab);
}

class Filter {
 public:
  // Each output's weights count times its multiplier, if there are any.
  Filter(const float* weights, Index count, std::vector<float> multipliers)
      : weights_(weights),
        count_(count),
        multipliers_(std::move(multipliers)) {}

  // A copy that lasts as long as this filter.
  const void* Packed(const FilterPart& part, const Layout& layout);
  // The same for values that `derive` computes from the part's weights.
  const void* Derived(const FilterPart& part, const Layout& layout,
                      const std::function<void(const float*, void*)>& derive);
  // The weights in Caffe's order, until the next Trim.
  const float* Multiplied();
  // Frees what only packing needs.
  void Trim() { multiplied_ = nullptr; }

 private:
  struct Copy {
    Index offset;
    Layout layout;
    Buffer values;
  };

  const float* weights_;
  Index count_;
  std::vector<float> multipliers_;
  Buffer multiplied_;
  std::vector<Copy> copies_;
};

}  // namespace sldnet

#endif  // SLDNET_CPU_FILTER_HPP_

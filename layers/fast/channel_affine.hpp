// A BatchNorm layer and a Scale layer, either of which may be absent, as one
// multiplier and one shift for each channel.
#ifndef SLDNET_FAST_CHANNEL_AFFINE_HPP_
#define SLDNET_FAST_CHANNEL_AFFINE_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

struct Moments {
  std::vector<float> mean, variance;
};

bool HasFrozenStatistics(const Layer& batch_norm);

class ChannelAffine {
 public:
  ChannelAffine(Layer* batch_norm, Layer* scale)
      : batch_norm_(batch_norm), scale_(scale) {}

  bool is_identity() const { return !batch_norm_ && !scale_; }
  // Whether AddGradients will use that argument.
  bool NeedsSums() const { return Learns(0) || Learns(1); }
  bool NeedsProducts() const { return Learns(0); }

  // Reads the layers' parameters, with BatchNorm's stored moments by default.
  void Update(Index channels);
  void Update(const Moments& moments);
  // Adds to Scale's diffs, given each channel's sum of dy and of dy * (x -
  // mean).
  void AddGradients(const std::vector<float>& sums,
                    const std::vector<float>& products) const;

  // y = x * multiplier + shift
  std::vector<float> multiplier, shift;
  std::vector<float> mean, inverse_deviation;

 private:
  bool Learns(int blob) const {
    return scale_ && scale_->param_propagate_down(blob);
  }

  Layer *batch_norm_, *scale_;
};

// dy where the ReLU's output y is positive, or all of it if there is no y.
// Unless null, `sums` receives each channel's total.
Tensor RectifiedGradient(const Tensor& dy, const Tensor& y,
                         std::vector<float>* sums);

}  // namespace sldnet

#endif  // SLDNET_FAST_CHANNEL_AFFINE_HPP_

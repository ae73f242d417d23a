// Adam's update of one weight, for both devices.
#ifndef SLDNET_SOLVER_ADAM_RULE_HPP_
#define SLDNET_SOLVER_ADAM_RULE_HPP_

#include <cmath>
#include <limits>
#include <vector>

#include "cpu/parallel.hpp"
#include "sampling.hpp"

namespace sldnet {

// The settings and the arrays of one parameter blob.
template <typename Dtype>
struct AdamRule {
  Dtype gradient_scale, l2_decay, beta1, beta2, epsilon, step, decoupled_decay;
  Index count;
  const Dtype* gradients;
  Dtype *means, *squares, *weights;

  // Returns whether the weight is still finite.
  SLDNET_ANY_DEVICE bool Apply(Index i) const {
    const Dtype w = weights[i];
    const Dtype g = gradient_scale * gradients[i] + l2_decay * w;
    const Dtype m = Flushed(beta1 * means[i] + (1 - beta1) * g);
    const Dtype v = Flushed(beta2 * squares[i] + (1 - beta2) * g * g);
    means[i] = m;
    squares[i] = v;
    weights[i] =
        Flushed(w - decoupled_decay * w - step * m / (std::sqrt(v) + epsilon));
    return std::abs(weights[i]) <= kLargest;
  }

 private:
  static constexpr Dtype kSmallest = std::numeric_limits<Dtype>::min();
  static constexpr Dtype kLargest = std::numeric_limits<Dtype>::max();

  // What a dead unit leaves decays into subnormals, which slow many CPUs a
  // hundredfold.
  static SLDNET_ANY_DEVICE Dtype Flushed(Dtype value) {
    return std::abs(value) < kSmallest ? 0 : value;
  }
};

// Returns whether every weight is still finite. Exists in CUDA builds alone.
template <typename Dtype>
bool ApplyOnGpu(const std::vector<AdamRule<Dtype>>& rules);

}  // namespace sldnet

#endif  // SLDNET_SOLVER_ADAM_RULE_HPP_

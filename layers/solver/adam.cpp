#include "solver/adam.hpp"

#include <atomic>
#include <cmath>
#include <limits>

#include "cpu/parallel.hpp"

namespace sldnet {
namespace {

template <typename Dtype>
struct Coefficients {
  Dtype gradient_scale, l2_decay, beta1, beta2, epsilon, step, decoupled_decay;
};

// What a dead unit leaves decays into subnormals, which slow many CPUs a
// hundredfold.
template <typename Dtype>
Dtype Flushed(Dtype value) {
  return std::abs(value) < std::numeric_limits<Dtype>::min() ? 0 : value;
}

// Returns whether every weight is still finite.
template <typename Dtype>
bool Update(Coefficients<Dtype> c, Index count, const Dtype* gradients,
            Dtype* means, Dtype* squares, Dtype* weights) {
  std::atomic<bool> finite = true;
  ParallelFor(count, 1, [=, &finite](Index begin, Index end) {
    int spoiled = 0;
#pragma omp simd reduction(| : spoiled)

    for (Index i = begin; i < end; ++i) {
      const Dtype w = weights[i];
      const Dtype g = c.gradient_scale * gradients[i] + c.l2_decay * w;
      const Dtype m = Flushed(c.beta1 * means[i] + (1 - c.beta1) * g);
      const Dtype v = Flushed(c.beta2 * squares[i] + (1 - c.beta2) * g * g);
      means[i] = m;
      squares[i] = v;
      weights[i] = Flushed(w - c.decoupled_decay * w -
                           c.step * m / (std::sqrt(v) + c.epsilon));
      spoiled |= !(std::abs(weights[i]) <= std::numeric_limits<Dtype>::max());
    }
    if (spoiled) finite = false;
  });
  return finite;
}

}  // namespace

template <typename Dtype>
bool FusedAdam(
    const caffe::SolverParameter& settings, int iteration, Dtype rate,
    const caffe::Net<Dtype>& net,
    const std::vector<boost::shared_ptr<caffe::Blob<Dtype>>>& history,
    Snapshots* snapshots) {
  const bool decoupled = settings.regularization_type() == "decoupled";
  if (caffe::Caffe::mode() != caffe::Caffe::CPU ||
      !(decoupled || settings.regularization_type() == "L2")) {
    return false;
  }
  Coefficients<Dtype> c;
  c.gradient_scale = Dtype(1) / settings.iter_size();
  c.beta1 = settings.momentum();
  c.beta2 = settings.momentum2();
  c.epsilon = settings.delta();
  const double correction = std::sqrt(1 - std::pow(c.beta2, iteration + 1)) /
                            (1 - std::pow(c.beta1, iteration + 1));
  const auto& params = net.learnable_params();
  for (int i = 0; i < params.size(); ++i) {
    if (net.params_lr()[i] == 0) continue;
    const Dtype local_rate = rate * net.params_lr()[i];
    const Dtype decay = settings.weight_decay() * net.params_weight_decay()[i];
    c.step = local_rate * correction;
    c.l2_decay = decoupled ? 0 : decay;
    c.decoupled_decay = decoupled ? local_rate * decay : 0;
    const bool finite = Update(c, params[i]->count(), params[i]->cpu_diff(),
                               history[i]->mutable_cpu_data(),
                               history[i + params.size()]->mutable_cpu_data(),
                               params[i]->mutable_cpu_data());
    // A fused ReLU turns NaN into zero, so the loss alone may not show it.
    if (!finite) snapshots->Diverged(iteration, "a weight");
  }
  return true;
}

template bool FusedAdam(
    const caffe::SolverParameter&, int, float, const caffe::Net<float>&,
    const std::vector<boost::shared_ptr<caffe::Blob<float>>>&, Snapshots*);
template bool FusedAdam(
    const caffe::SolverParameter&, int, double, const caffe::Net<double>&,
    const std::vector<boost::shared_ptr<caffe::Blob<double>>>&, Snapshots*);

}  // namespace sldnet

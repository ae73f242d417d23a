#include "solver/adam.hpp"

#include <atomic>
#include <cmath>

#include "solver/adam_rule.hpp"

namespace sldnet {
namespace {

// Returns whether every weight is still finite.
template <typename Dtype>
bool Apply(const std::vector<AdamRule<Dtype>>& rules) {
#ifndef CPU_ONLY
  if (caffe::Caffe::mode() == caffe::Caffe::GPU) return ApplyOnGpu(rules);
#endif
  std::atomic<bool> finite = true;
  for (const AdamRule<Dtype>& rule : rules) {
    ParallelFor(rule.count, 1, [rule, &finite](Index begin, Index end) {
      int spoiled = 0;
#pragma omp simd reduction(| : spoiled)
      for (Index i = begin; i < end; ++i) spoiled |= !rule.Apply(i);
      if (spoiled) finite = false;
    });
  }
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
  if (!decoupled && settings.regularization_type() != "L2") return false;
  const bool on_gpu = caffe::Caffe::mode() == caffe::Caffe::GPU;
  const auto values = [on_gpu](caffe::Blob<Dtype>& blob) {
    return on_gpu ? blob.mutable_gpu_data() : blob.mutable_cpu_data();
  };
  std::vector<AdamRule<Dtype>> rules;
  AdamRule<Dtype> c;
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
    c.count = params[i]->count();
    c.gradients = on_gpu ? params[i]->gpu_diff() : params[i]->cpu_diff();
    c.means = values(*history[i]);
    c.squares = values(*history[i + params.size()]);
    c.weights = values(*params[i]);
    rules.push_back(c);
  }
  // A fused ReLU may turn NaN into zero, so the loss alone may not show it.
  if (!Apply(rules)) snapshots->Diverged(iteration, "a weight");
  return true;
}

template bool FusedAdam(
    const caffe::SolverParameter&, int, float, const caffe::Net<float>&,
    const std::vector<boost::shared_ptr<caffe::Blob<float>>>&, Snapshots*);
template bool FusedAdam(
    const caffe::SolverParameter&, int, double, const caffe::Net<double>&,
    const std::vector<boost::shared_ptr<caffe::Blob<double>>>&, Snapshots*);

}  // namespace sldnet

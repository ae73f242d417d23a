// What the solver does before each iteration.
#ifndef SLDNET_SOLVER_ITERATION_HPP_
#define SLDNET_SOLVER_ITERATION_HPP_

#include <algorithm>

#include "caffe/net.hpp"
#include "cpu/parallel.hpp"
#include "data/seekable.hpp"
#include "seeds.hpp"

namespace sldnet {

// Makes the data, and with random_seed all other randomness, follow from the
// iteration alone. A snapshot then needs no generator state or data position.
template <typename Dtype>
void SeekIteration(const caffe::SolverParameter& settings,
                   std::uint64_t iteration, const caffe::Net<Dtype>& net) {
  if (settings.random_seed() >= 0) {
    KeyedRandom random{std::uint64_t(settings.random_seed()), iteration,
                       std::uint64_t(caffe::Caffe::solver_rank())};
    caffe::Caffe::set_random_seed(random.Next());
  }
  for (const auto& layer : net.layers()) {
    if (auto* data = dynamic_cast<Seekable*>(layer.get())) {
      data->Seek(iteration * settings.iter_size());
    }
  }
}

// Net::ClearParamDiffs on all cores, allocating nothing for frozen parameters.
template <typename Dtype>
void ClearGradients(caffe::Net<Dtype>* net) {
  if (caffe::Caffe::mode() != caffe::Caffe::CPU) return net->ClearParamDiffs();
  for (caffe::Blob<Dtype>* param : net->learnable_params()) {
    // Memory is zeroed when it is first used.
    if (param->diff()->head() == caffe::SyncedMemory::UNINITIALIZED) continue;
    Dtype* gradients = param->mutable_cpu_diff();
    ParallelFor(param->count(), 1, [=](Index begin, Index end) {
      std::fill(gradients + begin, gradients + end, Dtype(0));
    });
  }
}

}  // namespace sldnet

#endif  // SLDNET_SOLVER_ITERATION_HPP_

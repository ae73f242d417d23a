#ifndef SLDNET_SOLVER_ADAM_HPP_
#define SLDNET_SOLVER_ADAM_HPP_

#include <vector>

#include "caffe/net.hpp"
#include "solver/snapshots.hpp"

namespace sldnet {

// Adam's update number `iteration`, with normalisation and weight decay, in one
// pass over memory where stock Caffe makes ten. Frozen parameters and their
// history are not touched, and each diff keeps its gradient.
//
// Returns false, having done nothing, for L1 decay.
template <typename Dtype>
bool FusedAdam(
    const caffe::SolverParameter& settings, int iteration, Dtype rate,
    const caffe::Net<Dtype>& net,
    const std::vector<boost::shared_ptr<caffe::Blob<Dtype>>>& history,
    Snapshots* snapshots);

}  // namespace sldnet

#endif  // SLDNET_SOLVER_ADAM_HPP_

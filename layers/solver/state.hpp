// The .solverstate file, in stock Caffe's format.
#ifndef SLDNET_SOLVER_STATE_HPP_
#define SLDNET_SOLVER_STATE_HPP_

#include <vector>

#include "caffe/net.hpp"
#include "files.hpp"

namespace sldnet {

// The model that a state names, looked for first beside that state, since the
// folder may have been moved or copied.
fs::path FindModel(const fs::path& state, const fs::path& named);

template <typename Dtype>
struct State {
  using Net = caffe::Net<Dtype>;
  using History = std::vector<boost::shared_ptr<caffe::Blob<Dtype>>>;

  // Writes `state` with `history` added, one blob at a time.
  static void Save(const caffe::SolverState& state, const History& history,
                   const fs::path& file, AtomicFiles* files);

  // Fills `net` and `history`, and returns the rest of the state. If either
  // file is damaged or is another net's, it throws and changes nothing.
  static caffe::SolverState Load(const fs::path& file, Net* net,
                                 const History& history);

  // Describes a weight that is not finite, or is empty.
  static std::string FindNotFinite(const Net& net);

  // A digest of the solver's settings, the net and its data.
  static std::uint32_t Digest(const caffe::SolverParameter& settings,
                              const Net& net);
};

}  // namespace sldnet

#endif  // SLDNET_SOLVER_STATE_HPP_

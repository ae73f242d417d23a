#ifndef SLDNET_SOLVER_SNAPSHOTS_HPP_
#define SLDNET_SOLVER_SNAPSHOTS_HPP_

#include <chrono>
#include <functional>
#include <map>
#include <string>

#include "caffe/proto/caffe.pb.h"
#include "files.hpp"
#include "solver/process_lock.hpp"

namespace sldnet {

// The files under a solver's snapshot_prefix. A snapshot is whole or absent,
// and only this run's are ever removed.
class Snapshots {
 public:
  explicit Snapshots(const caffe::SolverParameter& settings);

  // Makes the folder, keeps other runs out, and clears what a killed one left.
  void Claim();

  // Whether snapshot_seconds have passed since the last snapshot.
  bool IsDue() const;

  // Calls `write`, which adds the model and then the state to files(). Once
  // they are on disk, it removes the snapshots beyond snapshot_keep.
  void Take(int iteration, const std::function<void()>& write);
  AtomicFiles* files() { return &files_; }

  // Notes that the run goes on from `state`. If that lies under our prefix, the
  // snapshots up to it are this run's.
  void ResumeFrom(const fs::path& state, int iteration);

  // Throws rather than let the run overwrite another's snapshots. Returns false
  // if they are this very run's, finished, so that nothing is left to do.
  bool MayStart();

  // Stops a run in which `what` is not finite.
  [[noreturn]] void Diverged(int iteration, const std::string& what) const;

  // Tells one run from another: a digest of the solver, the net and the data.
  std::uint32_t run = 0;

 private:
  using Clock = std::chrono::steady_clock;
  struct Pair {
    fs::path model, state;  // Empty where there is no such file.
  };

  std::map<int, Pair> List() const;
  void TidyAfterKill();
  void Prune();
  std::string WhatIsKept() const;

  const caffe::SolverParameter& settings_;
  fs::path folder_;
  std::string stem_;  // What the files' names start with.
  std::shared_ptr<ProcessLock> lock_;
  AtomicFiles files_;
  std::map<int, Pair> own_;
  Clock::time_point last_taken_ = Clock::now();
};

}  // namespace sldnet

#endif  // SLDNET_SOLVER_SNAPSHOTS_HPP_

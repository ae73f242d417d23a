#include "solver/snapshots.hpp"

#include <glog/logging.h>

#include <charconv>

#include "error.hpp"

namespace sldnet {

Snapshots::Snapshots(const caffe::SolverParameter& settings)
    : settings_(settings) {
  const fs::path start = settings.snapshot_prefix() + "_iter_";
  folder_ = start.has_parent_path() ? start.parent_path() : ".";
  stem_ = start.filename();
}

void Snapshots::Claim() {
  if (lock_) return;
  std::error_code error;
  fs::create_directories(folder_, error);
  Require(!error, folder_.string(),
          ": cannot be made a folder for snapshots: ", error.message(), ".");
  lock_ = ProcessLock::Acquire(folder_ / ("." + stem_ + "lock"));
  Require(lock_ != nullptr, settings_.snapshot_prefix(),
          ": another run is writing its snapshots here. Stop it, or choose "
          "another snapshot_prefix.");
  TidyAfterKill();
}

void Snapshots::TidyAfterKill() {
  std::error_code absent;
  // Killed between its two renames, a snapshot is whole and lacks only a name.
  for (const auto& [iteration, pair] : List()) {
    if (!pair.state.empty() || fs::exists(InWaiting(pair.model))) continue;
    const fs::path state =
        folder_ / (stem_ + std::to_string(iteration) + ".solverstate");
    fs::rename(InWaiting(state), state, absent);
  }
  for (fs::path file : fs::directory_iterator(folder_)) {
    if (IsInWaiting(file, stem_)) fs::remove(file, absent);
  }
}

std::map<int, Snapshots::Pair> Snapshots::List() const {
  std::map<int, Pair> found;
  std::error_code missing;
  for (fs::path file : fs::directory_iterator(folder_, missing)) {
    const std::string name = file.filename();
    if (name.rfind(stem_, 0) != 0) continue;
    int iteration = 0;
    std::from_chars(&name[stem_.size()], &name[name.size()], iteration);
    const std::string base = stem_ + std::to_string(iteration);
    for (const char* format : {"", ".h5"}) {
      if (name == base + ".caffemodel" + format) found[iteration].model = file;
      if (name == base + ".solverstate" + format) found[iteration].state = file;
    }
  }
  return found;
}

bool Snapshots::IsDue() const {
  const std::chrono::duration<float> interval(settings_.snapshot_seconds());
  return interval.count() > 0 && Clock::now() - last_taken_ >= interval;
}

void Snapshots::Take(int iteration, const std::function<void()>& write) {
  Claim();
  Prune();  // A run may have been killed before it did.
  try {
    write();
    files_.Commit();
  } catch (const Error& error) {
    files_.Discard();
    Fail(error.what(), " ", WhatIsKept());
  }
  last_taken_ = Clock::now();
  // After going back to an earlier state, the later ones are no longer newest.
  own_.erase(own_.upper_bound(iteration), own_.end());
  own_[iteration] = List()[iteration];
  Prune();
}

void Snapshots::Prune() {
  while (settings_.snapshot_keep() && own_.size() > settings_.snapshot_keep()) {
    // The state goes last: if we are killed, it marks the rest as ours.
    std::error_code gone;
    fs::remove(own_.begin()->second.model, gone);
    fs::remove(own_.begin()->second.state, gone);
    own_.erase(own_.begin());
  }
}

void Snapshots::ResumeFrom(const fs::path& state, int iteration) {
  std::map<int, Pair> found = List();
  std::error_code missing;
  own_.clear();
  if (!fs::equivalent(found[iteration].state, state, missing)) return;
  for (const auto& [earlier, pair] : found) {
    // A model without its state is one that the user chose to keep.
    if (earlier <= iteration && !pair.state.empty()) own_[earlier] = pair;
  }
}

bool Snapshots::MayStart() {
  if (!settings_.snapshot() && !settings_.snapshot_seconds() &&
      !settings_.snapshot_after_train()) {
    return true;
  }
  Claim();
  const std::map<int, Pair> found = List();
  if (found.empty() || !own_.empty()) return true;

  const auto& [iteration, newest] = *found.rbegin();
  if (iteration == settings_.max_iter() && !newest.model.empty() &&
      newest.state.extension() == ".solverstate") {
    caffe::SolverState state;
    ReadBinary(newest.state, "solver state", &state);
    if (state.settings() == run) {
      LOG(INFO) << "This run has finished already: " << newest.model.string();
      return false;
    }
  }
  std::string resume;
  for (const auto& [_, pair] : found) {
    if (pair.model.empty() || pair.state.empty()) continue;
    resume = " To resume that run, add: -snapshot " + ForShell(pair.state);
  }
  Fail(settings_.snapshot_prefix(),
       ": an earlier run has snapshots here. To start anew, move them away or "
       "choose another snapshot_prefix.",
       resume);
}

std::string Snapshots::WhatIsKept() const {
  if (own_.empty()) return "This run has no earlier snapshot.";
  return "The last good snapshot is kept: " +
         own_.rbegin()->second.state.string();
}

void Snapshots::Diverged(int iteration, const std::string& what) const {
  Fail("Training diverged at iteration ", iteration, ": ", what,
       " is not finite. Try a lower learning rate (base_lr). ", WhatIsKept());
}

}  // namespace sldnet

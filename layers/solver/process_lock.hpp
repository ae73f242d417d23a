#ifndef SLDNET_SOLVER_PROCESS_LOCK_HPP_
#define SLDNET_SOLVER_PROCESS_LOCK_HPP_

#include <memory>

#include "files.hpp"

namespace sldnet {

// A lock file that keeps other processes out, and dies with this one.
class ProcessLock {
 public:
  // Null if another process holds it. Callers in one process share it, since
  // scripts make a new solver while the old one is still alive.
  static std::shared_ptr<ProcessLock> Acquire(const fs::path& file);

  ProcessLock(const fs::path& file, int descriptor)
      : file_(file), descriptor_(descriptor) {}
  ProcessLock(const ProcessLock&) = delete;
  ~ProcessLock();

 private:
  // False once the file was moved or removed.
  bool IsAtItsPath() const;

  fs::path file_;
  int descriptor_;
};

}  // namespace sldnet

#endif  // SLDNET_SOLVER_PROCESS_LOCK_HPP_

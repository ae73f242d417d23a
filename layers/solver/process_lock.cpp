#include "solver/process_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

#include "error.hpp"

namespace sldnet {

std::shared_ptr<ProcessLock> ProcessLock::Acquire(const fs::path& file) {
  static std::mutex mutex;
  static std::map<fs::path, std::weak_ptr<ProcessLock>> held;
  const std::lock_guard guard(mutex);
  const fs::path path = fs::weakly_canonical(fs::absolute(file));
  std::shared_ptr<ProcessLock> lock = held[path].lock();
  // The last holder may remove the file between our opening and locking it.
  while (!lock || !lock->IsAtItsPath()) {
    const int descriptor =
        open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) {
      const char* cause = std::strerror(errno);
      Fail(path.parent_path().string(), ": cannot be written: ", cause, ".");
    }
    // A file system without locks must not stop training.
    if (flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
      close(descriptor);
      return nullptr;
    }
    lock = std::make_shared<ProcessLock>(path, descriptor);
  }
  held[path] = lock;
  return lock;
}

ProcessLock::~ProcessLock() {
  if (IsAtItsPath()) unlink(file_.c_str());
  close(descriptor_);
}

bool ProcessLock::IsAtItsPath() const {
  struct stat opened, named;
  return !fstat(descriptor_, &opened) && !stat(file_.c_str(), &named) &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace sldnet

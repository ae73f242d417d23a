#include "cpu/arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>

#include "error.hpp"

namespace sldnet {
namespace {

constexpr std::size_t kAlignment = 64;
// Pages that are never touched cost nothing.
constexpr std::size_t kChunkBytes = std::size_t{512} << 20;

// A mapping that hands out the lowest gap that fits, to touch few pages.
class Chunk {
 public:
  explicit Chunk(std::size_t bytes) : bytes_(bytes) {
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Require(start != MAP_FAILED, "Out of memory: the net needs another ",
            bytes >> 20, " MB. Use a smaller input or batch.");
    madvise(start, bytes, MADV_HUGEPAGE);
    start_ = static_cast<char*>(start);
    gaps_[start_] = bytes;
  }
  Chunk(const Chunk&) = delete;
  ~Chunk() { munmap(start_, bytes_); }

  bool unused() const {
    return !gaps_.empty() && gaps_.begin()->second == bytes_;
  }

  char* Take(std::size_t bytes) {
    for (const auto [start, size] : gaps_) {
      if (size < bytes) continue;
      gaps_.erase(start);
      if (size > bytes) gaps_[start + bytes] = size - bytes;
      return start;
    }
    return nullptr;
  }

  void Return(char* start, std::size_t bytes) {
    const auto gap = gaps_.emplace(start, bytes).first;
    JoinWithNext(gap);
    if (gap != gaps_.begin()) JoinWithNext(std::prev(gap));
  }

 private:
  using Gaps = std::map<char*, std::size_t>;

  void JoinWithNext(Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps_.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps_.erase(next);
  }

  char* start_;
  std::size_t bytes_;
  Gaps gaps_;
};

class Arena {
 public:
  Buffer Take(std::size_t bytes) {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (Chunk& chunk : chunks_) {
      if (char* start = chunk.Take(bytes)) return Lend(&chunk, start, bytes);
    }
    chunks_.remove_if([](const Chunk& chunk) { return chunk.unused(); });
    Chunk& chunk = chunks_.emplace_back(std::max(bytes, kChunkBytes));
    return Lend(&chunk, chunk.Take(bytes), bytes);
  }

 private:
  Buffer Lend(Chunk* chunk, char* start, std::size_t bytes) {
    return Buffer(start, [this, chunk, bytes](char* lent) {
      const std::lock_guard<std::mutex> lock(mutex_);
      chunk->Return(lent, bytes);
    });
  }

  std::mutex mutex_;
  std::list<Chunk> chunks_;
};

}  // namespace

Buffer Allocate(std::size_t bytes) {
  bytes = (std::max<std::size_t>(bytes, 1) + kAlignment - 1) & -kAlignment;
#ifdef __SANITIZE_ADDRESS__
  // The sanitizer sees overruns only between blocks of its own.
  return Buffer(std::aligned_alloc(kAlignment, bytes), std::free);
#else
  // Never destroyed: Python may free a net after static destructors have run.
  static Arena* const arena = new Arena;
  return arena->Take(bytes);
#endif
}

}  // namespace sldnet

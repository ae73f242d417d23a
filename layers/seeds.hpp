// Randomness that follows from a few numbers alone, on every platform. The
// standard library's distributions and shuffle differ between vendors.
#ifndef SLDNET_SEEDS_HPP_
#define SLDNET_SEEDS_HPP_

#include <cstdint>
#include <initializer_list>

namespace sldnet {

// SplitMix64, started from a key such as {seed, iteration}.
class KeyedRandom {
 public:
  KeyedRandom(std::initializer_list<std::uint64_t> key) {
    for (const std::uint64_t part : key) state_ = Next() ^ part;
  }

  std::uint64_t Next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  double Between(double low, double high) {
    return low + (high - low) * (Next() >> 11) * 0x1p-53;
  }

  double Within(double limit) { return Between(-limit, limit); }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace sldnet

#endif  // SLDNET_SEEDS_HPP_

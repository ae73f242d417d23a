#ifndef SLDNET_DATA_SEEKABLE_HPP_
#define SLDNET_DATA_SEEKABLE_HPP_

#include <cstdint>
#include <string>

namespace sldnet {

// A data layer whose position the solver sets, so that a run resumes exactly.
class Seekable {
 public:
  virtual ~Seekable() = default;
  // Makes the next forward pass the run's `pass`-th, counting from 0.
  virtual void Seek(std::uint64_t pass) = 0;
  // Differs whenever the data does.
  virtual std::string fingerprint() const = 0;
};

}  // namespace sldnet

#endif  // SLDNET_DATA_SEEKABLE_HPP_

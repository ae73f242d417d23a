#ifndef SLDNET_ERROR_HPP_
#define SLDNET_ERROR_HPP_

#include <sstream>
#include <stdexcept>

namespace sldnet {

// A mistake that the user can mend. Unlike a failed CHECK, it reaches Python as
// an exception and the caffe tool prints it as one line.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) Fail(parts...);
}

}  // namespace sldnet

#endif  // SLDNET_ERROR_HPP_

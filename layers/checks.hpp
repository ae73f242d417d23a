// Makes CHECK and LOG(FATAL) throw sldnet::Error where glog would abort. Caffe
// reports users' mistakes through them, and an abort takes Python down too.
#ifndef SLDNET_CHECKS_HPP_
#define SLDNET_CHECKS_HPP_

#include <glog/logging.h>

#include <sstream>

#include "error.hpp"

namespace sldnet {

// Collects a message, and throws it at the end of the statement.
class FailedCheck {
 public:
  FailedCheck(const char* file, int line);
  template <typename Comparison>
  FailedCheck(const char* file, int line, const Comparison& comparison)
      : FailedCheck(file, line) {
    message_ << "Check failed: " << *comparison.str_ << " ";
  }
  [[noreturn]] ~FailedCheck() noexcept(false);

  std::ostream& stream() { return message_; }

 private:
  const char* file_;
  int line_;
  std::ostringstream message_;
};

}  // namespace sldnet

#undef COMPACT_GOOGLE_LOG_FATAL
#define COMPACT_GOOGLE_LOG_FATAL ::sldnet::FailedCheck(__FILE__, __LINE__)
#undef CHECK_OP
#define CHECK_OP(name, op, a, b) \
  CHECK_OP_LOG(name, op, a, b, ::sldnet::FailedCheck)

#endif  // SLDNET_CHECKS_HPP_

#include "checks.hpp"

#include <filesystem>

namespace sldnet {

FailedCheck::FailedCheck(const char* file, int line)
    : file_(file), line_(line) {}

FailedCheck::~FailedCheck() noexcept(false) {
  Fail(message_.str(), " (", std::filesystem::path(file_).filename().string(),
       ":", line_, ")");
}

}  // namespace sldnet

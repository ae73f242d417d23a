#include "tool.hpp"

#include <glog/logging.h>
#include <hdf5.h>

#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>

namespace sldnet {

void ReportErrorsInOneLine() {
  std::set_terminate([] {
    if (!std::current_exception()) std::abort();
    std::_Exit(ReportCurrentError());
  });
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, and says why.
  std::signal(SIGTERM, SIG_DFL);  // glog's handler prints a stack trace.
  H5Eset_auto(H5E_DEFAULT, nullptr, nullptr);  // So does HDF5, unasked.
}

int ReportCurrentError() {
  google::FlushLogFiles(google::GLOG_INFO);
  try {
    throw;
  } catch (const std::bad_alloc&) {
    std::cerr << "caffe: error: out of memory.\n";
  } catch (const std::exception& error) {
    std::cerr << "caffe: error: " << error.what() << "\n";
  }
  return EXIT_FAILURE;
}

}  // namespace sldnet

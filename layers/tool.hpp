#ifndef SLDNET_TOOL_HPP_
#define SLDNET_TOOL_HPP_

namespace sldnet {

// From now on an exception that nobody catches, on any thread, ends the process
// with one line and exit status 1, and so does a file that grows past its
// limit.
void ReportErrorsInOneLine();

// Prints that line for the exception being handled, and returns that status.
int ReportCurrentError();

}  // namespace sldnet

#endif  // SLDNET_TOOL_HPP_

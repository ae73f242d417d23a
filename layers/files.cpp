#include "files.hpp"

#include <fcntl.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <fstream>
#include <iomanip>

#include "error.hpp"

namespace sldnet {
namespace {

namespace protobuf = google::protobuf;

std::ifstream OpenToRead(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) Fail(file.string(), ": ", std::strerror(errno), ".");
  Require(!fs::is_directory(file), file.string(), ": is a folder.");
  Require(stream.peek() != EOF, file.string(), ": is empty.");
  return stream;
}

struct FirstError : protobuf::io::ErrorCollector {
  void AddError(int line, int column, const std::string& message) override {
    if (!text.empty()) return;
    text = std::to_string(line + 1) + ":" + std::to_string(column + 1) + ": " +
           message;
  }
  std::string text;
};

[[noreturn]] void CannotWrite(const fs::path& file, int error) {
  Fail(file.string(), ": cannot be written: ", std::strerror(error), ".");
}

// Returns 0 or an errno.
int Sync(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const int error = fsync(descriptor) ? errno : 0;
  close(descriptor);
  return error;
}

int Create(const fs::path& file, AtomicFiles* files) {
  const int descriptor = open(files->Add(file).c_str(),
                              O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) CannotWrite(file, errno);
  return descriptor;
}

}  // namespace

void ReadText(const fs::path& file, protobuf::Message* message) {
  std::ifstream stream = OpenToRead(file);
  std::string text(std::istreambuf_iterator<char>(stream), {});
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.rfind(kByteOrderMark, 0) == 0) text.erase(0, kByteOrderMark.size());
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(text, message)) {
    Fail(file.string(), ":", error.text);
  }
}

void ReadBinary(const fs::path& file, const char* kind,
                protobuf::Message* message) {
  std::ifstream stream = OpenToRead(file);
  // Protobuf grows a blob's array once for each block that it reads.
  protobuf::io::IstreamInputStream blocks(&stream, /*block_size=*/1 << 22);
  if (message->ParseFromZeroCopyStream(&blocks)) return;
  stream.clear();
  std::string start;
  stream.seekg(0) >> std::setw(16) >> start;
  Require(start[0] != '<', file.string(), ": is a web page, not a ", kind,
          ". Download it again.");
  Require(start != "version", file.string(), ": is a Git LFS pointer, not a ",
          kind, ". Run git lfs pull.");
  Fail(file.string(), ": is cut short, damaged, or not a ", kind, ".");
}

fs::path InWaiting(const fs::path& file) {
  return file.parent_path() / ("." + file.filename().string() + ".partial");
}

bool IsInWaiting(const fs::path& file, const std::string& stem) {
  return file.extension() == ".partial" &&
         file.filename().string().rfind("." + stem, 0) == 0;
}

fs::path AtomicFiles::Add(const fs::path& file) {
  std::error_code unknown;
  const fs::file_status status = fs::status(file, unknown);
  Require(!fs::exists(status) || fs::is_regular_file(status), file.string(),
          ": is in the way, and is not a file.");
  files_.push_back(file);
  return InWaiting(file);
}

void AtomicFiles::Commit() {
  for (const fs::path& file : files_) {
    if (const int error = Sync(InWaiting(file))) CannotWrite(file, error);
  }
  for (const fs::path& file : files_) {
    if (rename(InWaiting(file).c_str(), file.c_str())) CannotWrite(file, errno);
  }
  // Some file systems cannot sync a folder.
  for (const fs::path& file : files_) Sync(fs::absolute(file).parent_path());
  files_.clear();
}

void AtomicFiles::Discard() {
  for (const fs::path& file : files_) unlink(InWaiting(file).c_str());
  files_.clear();
}

MessageWriter::MessageWriter(const fs::path& file, AtomicFiles* files)
    : file_(file), stream_(Create(file, files), 1 << 18) {
  stream_.SetCloseOnDelete(true);
}

void MessageWriter::Append(const protobuf::Message& part) {
  if (stream_.ByteCount() + part.ByteSizeLong() > INT_MAX) {
    Fail(file_.string(), ": would pass protobuf's limit of 2 GB. ",
         "Use snapshot_format: HDF5.");
  }
  if (!part.SerializeToZeroCopyStream(&stream_)) {
    CannotWrite(file_, stream_.GetErrno());
  }
}

void MessageWriter::Finish() {
  if (!stream_.Flush()) CannotWrite(file_, stream_.GetErrno());
}

std::string ForShell(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || std::strchr("+-./_", c);
  };
  if (std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace sldnet

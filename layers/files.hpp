// Reading and writing Caffe's files, with errors that name the file and cause.
#ifndef SLDNET_FILES_HPP_
#define SLDNET_FILES_HPP_

#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/message.h>

#include <filesystem>
#include <string>
#include <vector>

namespace sldnet {

namespace fs = std::filesystem;

void ReadText(const fs::path& file, google::protobuf::Message* message);

// `kind` names what the file should be, such as "caffemodel".
void ReadBinary(const fs::path& file, const char* kind,
                google::protobuf::Message* message);

// The hidden name that `file` has while it is written.
fs::path InWaiting(const fs::path& file);
// Whether `file` is such a name, for a file whose own starts with `stem`.
bool IsInWaiting(const fs::path& file, const std::string& stem);

// Files that get their names only once all of them are whole on disk.
class AtomicFiles {
 public:
  AtomicFiles() = default;
  AtomicFiles(const AtomicFiles&) = delete;
  ~AtomicFiles() { Discard(); }

  // Returns where to write what will become `file`.
  fs::path Add(const fs::path& file);
  // Renames the files, in the order in which they were added.
  void Commit();
  void Discard();

 private:
  std::vector<fs::path> files_;
};

// Writes one message in parts, which protobuf merges when it reads them. A
// snapshot then needs no second copy of all the weights in memory.
class MessageWriter {
 public:
  MessageWriter(const fs::path& file, AtomicFiles* files);

  void Append(const google::protobuf::Message& part);
  void Finish();

 private:
  fs::path file_;
  google::protobuf::io::FileOutputStream stream_;
};

// `word` as one argument of a command that a message suggests.
std::string ForShell(const std::string& word);

}  // namespace sldnet

#endif  // SLDNET_FILES_HPP_

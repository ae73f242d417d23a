#include "data/pairs_database.hpp"

#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "caffe/util/format.hpp"
#include "data/picture.hpp"
#include "files.hpp"

namespace sldnet {
namespace {

constexpr int kFormatVersion = 1;

std::uint32_t Checksum(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  char block[1 << 16];
  uLong crc = 0;
  while (stream.read(block, sizeof block).gcount() > 0) {
    crc = crc32(crc, reinterpret_cast<const Bytef*>(block), stream.gcount());
  }
  return crc;
}

std::uint64_t CountVisibleEntries(const fs::path& folder) {
  return std::count_if(fs::directory_iterator(folder), {}, [](auto& entry) {
    return entry.path().filename().native()[0] != '.';
  });
}

bool IsUnchanged(const fs::path& path, const caffe::PairsSource& source) {
  if (!source.has_size()) return !fs::exists(path);
  if (fs::is_directory(path)) return CountVisibleEntries(path) == source.size();
  return fs::is_regular_file(path) && fs::file_size(path) == source.size() &&
         Checksum(path) == source.crc32();
}

}  // namespace

PairsDatabase::PairsDatabase(const std::string& folder) : folder_(folder) {
  Open();
  Read("header", &header_);
  CheckHeader();
  CheckFresh();
}

void PairsDatabase::Open() {
  const fs::path file = fs::path(folder_) / "data.mdb";
  if (!fs::is_regular_file(file)) {
    Refuse("there is no pairs LMDB here, looking from ",
           fs::current_path().string(), ".");
  }
  const auto check = [this](int status) {
    if (status == EACCES) Fail(folder_, ": ", mdb_strerror(status), ".");
    if (status != MDB_SUCCESS) Damaged(mdb_strerror(status));
  };
  MDB_env* environment;
  check(mdb_env_create(&environment));
  environment_.reset(environment);
  // LMDB raises this to the size in use, sparing the writer's generous reserve.
  check(mdb_env_set_mapsize(environment, 1));
  // The LMDB is replaced whole and never changed, so readers need no lock.
  check(mdb_env_open(environment, folder_.c_str(),
                     MDB_RDONLY | MDB_NOLOCK | MDB_NOTLS, 0));

  // Reading past the end of a mapped file would be a SIGBUS.
  MDB_envinfo info;
  MDB_stat statistics;
  check(mdb_env_info(environment, &info));
  check(mdb_env_stat(environment, &statistics));
  if (fs::file_size(file) < (info.me_last_pgno + 1) * statistics.ms_psize) {
    Damaged("data.mdb is cut short");
  }

  MDB_txn* transaction;
  check(mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction));
  transaction_.reset(transaction);
  check(mdb_dbi_open(transaction, nullptr, 0, &table_));
}

void PairsDatabase::Read(const std::string& key,
                         google::protobuf::Message* value) const {
  MDB_val name{key.size(), const_cast<char*>(key.data())}, bytes;
  if (mdb_get(transaction_.get(), table_, &name, &bytes) != MDB_SUCCESS ||
      !value->ParseFromArray(bytes.mv_data, bytes.mv_size)) {
    Damaged("the record \"", key, "\" cannot be read");
  }
}

void PairsDatabase::CheckHeader() const {
  if (header_.format_version() != kFormatVersion) {
    Refuse("it has format version ", header_.format_version(),
           " and this build reads version ", kFormatVersion, ".");
  }
  const auto& mirrored = header_.mirrored_label();
  const int labels = header_.label_size();
  if (header_.count() == 0 || labels == 0 || labels > kIgnoreLabel ||
      mirrored.size() != labels ||
      *std::max_element(mirrored.begin(), mirrored.end()) >= labels) {
    Damaged("its header is not valid");
  }
}

// An LMDB that was copied without its dataset is taken as it is.
void PairsDatabase::CheckFresh() const {
  const fs::path dataset = header_.dataset_folder();
  std::error_code unreachable;
  if (!fs::is_directory(dataset, unreachable)) return;
  for (const caffe::PairsSource& source : header_.source()) {
    const fs::path path = dataset / source.path();
    if (!IsUnchanged(path, source)) {
      Refuse("it is stale: ", path.string(), " has changed since.");
    }
  }
}

std::string PairsDatabase::BuildCommand() const {
  const std::string& dataset = header_.dataset_folder();
  return "To build it, run: python tools/build_pairs_lmdb.py " +
         (dataset.empty() ? "DATASET" : ForShell(dataset));
}

caffe::PairRecord PairsDatabase::Record(const std::string& key) const {
  caffe::PairRecord record;
  Read(key, &record);
  return record;
}

std::string PairsDatabase::Key(int index) {
  return caffe::format_int(index, 8);
}

}  // namespace sldnet

#ifndef SLDNET_DATA_PAIRS_DATABASE_HPP_
#define SLDNET_DATA_PAIRS_DATABASE_HPP_

#include <lmdb.h>

#include <memory>
#include <string>

#include "caffe/proto/caffe.pb.h"
#include "error.hpp"

namespace sldnet {

// Reads a pairs LMDB. Opening refuses one that is missing, damaged, of another
// format or older than its dataset, and writes nothing.
class PairsDatabase {
 public:
  explicit PairsDatabase(const std::string& folder);

  const caffe::PairsHeader& header() const { return header_; }
  caffe::PairRecord Record(const std::string& key) const;
  static std::string Key(int index);

  // Refuses the LMDB for `cause`, and says how to get a good one.
  template <typename... Parts>
  [[noreturn]] void Refuse(const Parts&... cause) const {
    Fail(folder_, ": ", cause..., " ", BuildCommand());
  }
  template <typename... Parts>
  [[noreturn]] void Damaged(const Parts&... cause) const {
    Refuse(cause..., ". It is damaged or is no pairs LMDB; move it away.");
  }

 private:
  void Open();
  void Read(const std::string& key, google::protobuf::Message* value) const;
  void CheckHeader() const;
  void CheckFresh() const;
  std::string BuildCommand() const;

  std::string folder_;
  std::unique_ptr<MDB_env, decltype(&mdb_env_close)> environment_{
      nullptr, mdb_env_close};
  std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)> transaction_{
      nullptr, mdb_txn_abort};
  MDB_dbi table_;
  caffe::PairsHeader header_;
};

}  // namespace sldnet

#endif  // SLDNET_DATA_PAIRS_DATABASE_HPP_

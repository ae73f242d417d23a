#ifndef SLDNET_DATA_PAIR_SAMPLER_HPP_
#define SLDNET_DATA_PAIR_SAMPLER_HPP_

#include <cstdint>
#include <vector>

#include "data/augmentation.hpp"
#include "data/pairs_database.hpp"

namespace sldnet {

// Where one sample goes. What is null is not decoded.
struct PairBuffers {
  float *photo, *mask, *exemplar, *alpha, *exemplar_mask;
};

// An endless stream of augmented pairs. Each follows from the seed and its
// position alone, and each epoch shows every photo once.
class PairSampler {
 public:
  explicit PairSampler(const caffe::LayerParameter& layer);

  const PairsDatabase& database() const { return database_; }
  void Draw(std::uint64_t position, const PairBuffers& out);

 private:
  int RecordAt(std::uint64_t position);
  void DrawRecord(const caffe::PairRecord& record, const Augmentation& change,
                  float* planes, float* labels);

  const caffe::PairDataParameter settings_;
  const caffe::ModelParameter model_;
  const PairsDatabase database_;
  std::uint64_t epoch_ = 0;
  std::vector<int> order_;
  std::vector<Colour> scratch_;
};

}  // namespace sldnet

#endif  // SLDNET_DATA_PAIR_SAMPLER_HPP_

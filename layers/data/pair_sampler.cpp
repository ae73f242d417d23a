#include "data/pair_sampler.hpp"

#include <algorithm>
#include <numeric>

namespace sldnet {
namespace {

enum Purpose { kOrder, kAugmentation };

int HighestLabel(const Picture& mask) {
  static_assert(kIgnoreLabel == 255, "Adding one must turn it into zero.");
  std::uint8_t count = 0;
  for (std::size_t i = 0; i < mask.size.area(); ++i) {
    count = std::max<std::uint8_t>(count, mask.bytes[i] + 1);
  }
  return count - 1;
}

}  // namespace

PairSampler::PairSampler(const caffe::LayerParameter& layer)
    : settings_(layer.pair_data_param()),
      model_(layer.model_param()),
      database_(settings_.source()) {}

int PairSampler::RecordAt(std::uint64_t position) {
  const std::uint64_t count = database_.header().count();
  if (!settings_.shuffle()) return position % count;
  if (order_.empty() || epoch_ != position / count) {
    epoch_ = position / count;
    order_.resize(count);
    std::iota(order_.begin(), order_.end(), 0);
    KeyedRandom random{settings_.seed(), kOrder, epoch_};
    for (std::uint64_t left = count; left > 1; --left) {
      std::swap(order_[left - 1], order_[random.Next() % left]);
    }
  }
  return order_[position % count];
}

void PairSampler::Draw(std::uint64_t position, const PairBuffers& out) {
  const Augmentation change(settings_,
                            {settings_.seed(), kAugmentation, position});
  const caffe::PairRecord record =
      database_.Record(PairsDatabase::Key(RecordAt(position)));
  DrawRecord(record, change, out.photo, out.mask);
  if (!out.exemplar) return;
  *out.alpha = record.alpha();
  DrawRecord(database_.Record(record.exemplar_key()), change, out.exemplar,
             out.exemplar_mask);
}

void PairSampler::DrawRecord(const caffe::PairRecord& record,
                             const Augmentation& change, float* planes,
                             float* labels) {
  const Picture photo = Decode(record.photo(), 3);
  if (!photo.bytes) {
    database_.Damaged("the photo ", record.stem(), " cannot be decoded");
  }
  const Picture mask = Decode(record.mask(), 1);
  if (!mask.bytes || !(mask.size == photo.size)) {
    database_.Damaged("the mask of ", record.stem(), " does not fit its photo");
  }
  DrawPhoto(photo, mask, change, model_, &scratch_, planes);
  if (!labels) return;

  const caffe::PairsHeader& header = database_.header();
  if (const int label = HighestLabel(mask); label >= header.label_size()) {
    database_.Damaged("the mask of ", record.stem(), " holds ", label,
                      ", and there are ", header.label_size(), " labels");
  }
  DrawMask(mask, change, model_, header, labels);
}

}  // namespace sldnet

#include "balanced_loss_layer.hpp"

#include "cpu/scores.hpp"

namespace sldnet {

void BalancedLossLayer::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 2);
  if (layer_param_.loss_weight_size() == 0) layer_param_.add_loss_weight(1);
  const auto& given = layer_param_.balanced_loss_param().label_weight();
  const int labels = bottom[0]->channels();
  Expect(given.empty() || given.size() == labels, "has ", given.size(),
         " label weights for ", labels, " labels.");
  label_weights_.assign(given.begin(), given.end());
  label_weights_.resize(labels, 1);
  for (const float weight : label_weights_) {
    Expect(weight > 0 && std::isfinite(weight), "needs label weights above 0.");
  }
}

void BalancedLossLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 2);
  Expect(bottom[0]->channels() == label_weights_.size(), "was set up for ",
         label_weights_.size(), " labels, not ", bottom[0]->channels(), ".");
  Expect(bottom[1]->num() == bottom[0]->num() && bottom[1]->channels() == 1,
         "needs one map of labels for each image, not ",
         bottom[1]->shape_string(), ".");
  top[0]->Reshape(std::vector<int>());
}

Shape BalancedLossLayer::EnlargedShape(const Blobs& bottom) const {
  return ShapeOf(*bottom[0]).WithSize(bottom[1]->height(), bottom[1]->width());
}

float BalancedLossLayer::CheckLabels(const Blobs& bottom) const {
  const float ignored = IgnoredLabel(layer_param_.loss_param());
  CountLabelled(*bottom[1], label_weights_.size(), ignored);
  return ignored;
}

float BalancedLossLayer::MeanLoss(const std::vector<LabelSums>& sums) {
  const std::size_t labels = label_weights_.size();
  const float share = 1.f / (sums.size() / labels);
  const float dice_weight = layer_param_.balanced_loss_param().dice_weight();
  slopes_.assign(sums.size(), {});
  float loss = 0;
  for (std::size_t first = 0; first < sums.size(); first += labels) {
    float weight = 0, present = 0;
    for (std::size_t c = 0; c < labels; ++c) {
      weight += label_weights_[c] * sums[first + c].pixels;
      present += sums[first + c].pixels > 0;
    }
    for (std::size_t c = 0; c < labels; ++c) {
      const LabelSums& sum = sums[first + c];
      if (sum.pixels == 0) continue;
      const float of_entropy = share * label_weights_[c] / weight;
      const float of_dice = share * dice_weight / present;
      const float both = sum.pixels + sum.predicted;
      const float dice = 2 * sum.overlap / both;
      loss += of_entropy * sum.surprise + of_dice * (1 - dice);
      slopes_[first + c] = {0, of_entropy, -2 * of_dice / both,
                            of_dice * dice / both};
    }
  }
  return loss;
}

void BalancedLossLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const float ignored = CheckLabels(bottom), *labels = bottom[1]->cpu_data();
  const Shape full = EnlargedShape(bottom);
  const EnlargedScores scores{Data(bottom[0]).Load(Type::kFp32), full.h, full.w,
                              false};
  top[0]->mutable_cpu_data()[0] = MeanLoss(SumByLabel(scores, labels, ignored));
  if (!settings_.needs_backward) return;
  Save({SumByLabelGradient(scores, labels, ignored, slopes_)});
}

void BalancedLossLayer::Backward_cpu(const Blobs& top,
                                     const std::vector<bool>& propagate_down,
                                     const Blobs& bottom) {
  ZeroGradients(propagate_down, bottom, 1);
  if (!propagate_down[0]) return;
  const float weight = top[0]->cpu_diff()[0];
  Diff(bottom[0]).Store(Map(Saved()[0], [=](float v) { return v * weight; }));
}

SLDNET_REGISTER_LAYER(BalancedLoss);

}  // namespace sldnet

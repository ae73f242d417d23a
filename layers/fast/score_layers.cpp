#include "fast/score_layers.hpp"

namespace sldnet {
namespace {

float Normaliser(const caffe::LossParameter& param, const Shape& shape,
                 Index valid) {
  using Loss = caffe::LossParameter;
  auto mode = param.normalization();
  if (!param.has_normalization() && param.has_normalize()) {
    mode = param.normalize() ? Loss::VALID : Loss::BATCH_SIZE;
  }
  const Index count = mode == Loss::FULL         ? shape.pixels()
                      : mode == Loss::VALID      ? valid
                      : mode == Loss::BATCH_SIZE ? shape.n
                                                 : 1;
  return std::max<Index>(count, 1);
}

}  // namespace

void ScoreLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  // With a Resize layer, the schedule has reshaped both layers.
  if (!resize_) StandIn::Reshape(bottom, top);
}

Shape ScoreLayer::EnlargedShape(const Blobs& bottom) const {
  return resize_ ? resize_->OutputShape(bottom) : ShapeOf(*bottom[0]);
}

EnlargedScores ScoreLayer::Scores(const Blobs& bottom) const {
  const Shape shape = EnlargedShape(bottom);
  return {Data(bottom[0]).Load(Type::kFp32), shape.h, shape.w,
          resize_ && resize_->layer_param().resize_param().align_corners()};
}

void ScoreLayer::Backward_cpu(const Blobs&, const std::vector<bool>&,
                              const Blobs&) {
  LOG(FATAL) << "Only layers that need no backward pass get this stand-in.";
}

void FastSoftmax::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const EnlargedScores scores = Scores(bottom);
  Probabilities(scores, Data(top[0]).Overwrite());
}

void FastArgMax::Reshape(const Blobs& bottom, const Blobs& top) {
  if (!resize_) return StandIn::Reshape(bottom, top);
  sldnet::Reshape(top[0], EnlargedShape(bottom).WithChannels(1));
}

void FastArgMax::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const EnlargedScores scores = Scores(bottom);
  BestLabels(scores, Data(top[0]).Overwrite());
}

float FastSoftmaxLoss::CheckLabels(const Blobs& bottom) {
  const auto& param = stock_->layer_param().loss_param();
  const Blob& labels = *bottom.back();
  const Shape shape = EnlargedShape(bottom);
  const bool transposed = labels.num_axes() > 2 && shape.h != shape.w &&
                          std::min(shape.h, shape.w) > 1 &&
                          labels.shape(-2) == shape.w &&
                          labels.shape(-1) == shape.h;
  Expect(!transposed, "has scores of ", shape.h, " x ", shape.w,
         " but labels of ", shape.w, " x ", shape.h, ".");
  const float ignored = IgnoredLabel(param);
  normaliser_ =
      Normaliser(param, shape, CountLabelled(labels, shape.c, ignored));
  return ignored;
}

void FastSoftmaxLoss::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const float ignored = CheckLabels(bottom);
  Tensor gradient;
  const double sum =
      CrossEntropy(Scores(bottom), bottom.back()->cpu_data(), ignored,
                   settings_.needs_backward ? &gradient : nullptr);
  top[0]->mutable_cpu_data()[0] = sum / normaliser_;
  Save({gradient});
}

void FastSoftmaxLoss::Backward_cpu(const Blobs& top,
                                   const std::vector<bool>& propagate_down,
                                   const Blobs& bottom) {
  ZeroGradients(propagate_down, bottom, 1);
  if (!propagate_down[0]) return;
  const float weight = top[0]->cpu_diff()[0] / normaliser_;
  Diff(bottom[0]).Store(Map(Saved()[0], [=](float v) { return v * weight; }));
}

}  // namespace sldnet

#include "pair_data_layer.hpp"

#include <chrono>

#include "caffe/layer_factory.hpp"
#include "data/labels.hpp"

namespace sldnet {
namespace {

enum Top { kPhoto, kMask, kExemplar, kAlpha, kExemplarMask };

constexpr int kLargestSide = 8192;
constexpr int kLargestZoom = 8;

const caffe::LayerRegisterer<float> kRegistered(
    "PairData", [](const caffe::LayerParameter& param) {
      return boost::shared_ptr<caffe::Layer<float>>(new PairDataLayer(param));
    });

}  // namespace

void PairDataLayer::CheckSettings(int tops) const {
  const auto require = [this](bool condition, const auto&... rule) {
    Require(condition, "Layer ", layer_param_.name(), ": ", rule..., ".");
  };
  const auto within = [](double value, double low, double high) {
    return value >= low && value <= high;
  };
  const caffe::PairDataParameter& data = layer_param_.pair_data_param();
  const caffe::ModelParameter& model = layer_param_.model_param();
  require(tops == 2 || tops == 4 || tops == 5, "give it 2, 4 or 5 tops");
  require(data.has_source(), "pair_data_param needs a source");
  require(within(data.batch_size(), 1, INT_MAX), "batch_size must be positive");
  require(within(model.height(), 1, kLargestSide) &&
              within(model.width(), 1, kLargestSide),
          "model_param needs a height and a width from 1 to ", kLargestSide);
  for (const int count : {model.mean_size(), model.scale_size()}) {
    require(count == 0 || count == 3, "mean and scale take three values each");
  }
  require(data.min_zoom() > 0 &&
              within(data.max_zoom(), data.min_zoom(), kLargestZoom),
          "it needs 0 < min_zoom <= max_zoom <= ", kLargestZoom);
  require(within(data.max_shift(), 0, 1), "max_shift must be from 0 to 1");
  require(within(data.max_rotation_degrees(), 0, 180),
          "max_rotation_degrees must be from 0 to 180");
  require(within(data.colour_jitter(), 0, 1),
          "colour_jitter must be from 0 to 1");
  require(within(data.reframe_chance(), 0, 1) &&
              within(data.plain_background_chance(), 0, 1),
          "a chance must be from 0 to 1");
}

// The layer's parameters are saved with the weights, which so describe
// themselves.
void PairDataLayer::AdoptDataset() {
  const caffe::PairsHeader& header = sampler_->database().header();
  caffe::ModelParameter& model = *layer_param_.mutable_model_param();
  const std::string difference = LabelDifference(header.label(), model.label());
  Require(difference.empty(), layer_param_.pair_data_param().source(),
          ": it was made for other labels than the net's: ", difference,
          ". Build it from the net's dataset with tools/build_pairs_lmdb.py, "
          "or let tools/train_net.py write a net for this one.");
  model.set_dataset(header.dataset());
  model.set_dataset_folder(header.dataset_folder());
  *model.mutable_label() = header.label();
}

void PairDataLayer::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  CheckSettings(top.size());
  sampler_ = std::make_unique<PairSampler>(layer_param_);
  AdoptDataset();
  Reshape(bottom, top);
  for (const auto* blob : top) batch_.emplace_back(blob->count());
  Prefetch();
}

void PairDataLayer::Reshape(const Blobs&, const Blobs& top) {
  const int samples = layer_param_.pair_data_param().batch_size();
  const caffe::ModelParameter& model = layer_param_.model_param();
  for (int i = 0; i < top.size(); ++i) {
    if (i == kAlpha) {
      top[i]->Reshape(std::vector<int>{samples});
    } else {
      const int channels = i == kPhoto || i == kExemplar ? 3 : 1;
      top[i]->Reshape(samples, channels, model.height(), model.width());
    }
  }
}

std::uint64_t PairDataLayer::NextPosition() const {
  return (pass_ * caffe::Caffe::solver_count() + caffe::Caffe::solver_rank()) *
         layer_param_.pair_data_param().batch_size();
}

void PairDataLayer::Prefetch() {
  if (batch_ready_.valid()) batch_ready_.wait();
  batch_position_ = NextPosition();
  const std::size_t samples = layer_param_.pair_data_param().batch_size();
  batch_ready_ = std::async(std::launch::async, [this, samples] {
    for (std::size_t sample = 0; sample < samples; ++sample) {
      const auto buffer = [&](Top top) -> float* {
        if (top >= batch_.size()) return nullptr;
        return &batch_[top][batch_[top].size() / samples * sample];
      };
      sampler_->Draw(batch_position_ + sample,
                     {buffer(kPhoto), buffer(kMask), buffer(kExemplar),
                      buffer(kAlpha), buffer(kExemplarMask)});
    }
  });
}

void PairDataLayer::Forward_cpu(const Blobs&, const Blobs& top) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  if (!batch_ready_.valid() || batch_position_ != NextPosition()) Prefetch();
  batch_ready_.get();
  seconds_waited_ +=
      std::chrono::duration<double>(Clock::now() - start).count();

  for (int i = 0; i < top.size(); ++i) {
    std::copy(batch_[i].begin(), batch_[i].end(), top[i]->mutable_cpu_data());
  }
  ++pass_;
  Prefetch();
}

std::string PairDataLayer::fingerprint() const {
  const caffe::PairsHeader& header = sampler_->database().header();
  return header.fingerprint() + header.descriptor_name();
}

}  // namespace sldnet

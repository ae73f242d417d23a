#ifndef SLDNET_PAIR_DATA_LAYER_HPP_
#define SLDNET_PAIR_DATA_LAYER_HPP_

#include <future>
#include <memory>
#include <vector>

#include "caffe/layer.hpp"
#include "data/pair_sampler.hpp"
#include "data/seekable.hpp"

namespace sldnet {

// Feeds photos with their masks and exemplars from a pairs LMDB.
//
// Tops: data (N, 3, H, W), label (N, 1, H, W)
//       [, exemplar (N, 3, H, W), alpha (N) [, exemplar_label (N, 1, H, W)]].
// pair_data_param names the LMDB and limits the augmentation; model_param gives
// the frame and the normalisation, and gains the LMDB's dataset and labels.
//
// A run sees one stream of samples, however it is cut into batches, iter_size
// passes and solver ranks. Another thread prepares the next batch.
class PairDataLayer : public caffe::Layer<float>, public Seekable {
 public:
  using Blobs = std::vector<caffe::Blob<float>*>;

  explicit PairDataLayer(const caffe::LayerParameter& param) : Layer(param) {}

  const char* type() const override { return "PairData"; }
  int ExactNumBottomBlobs() const override { return 0; }
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;

  void Seek(std::uint64_t pass) override { pass_ = pass; }
  std::string fingerprint() const override;
  // The time that forward passes have spent waiting for their batches.
  double seconds_waited() const { return seconds_waited_; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs&, const std::vector<bool>&,
                    const Blobs&) override {}

 private:
  void CheckSettings(int tops) const;
  void AdoptDataset();
  std::uint64_t NextPosition() const;
  void Prefetch();

  std::unique_ptr<PairSampler> sampler_;
  std::uint64_t pass_ = 0;
  double seconds_waited_ = 0;
  std::vector<std::vector<float>> batch_;  // One buffer for each top.
  std::uint64_t batch_position_ = 0;
  // Last, so that destruction waits for the thread before freeing the rest.
  std::future<void> batch_ready_;
};

}  // namespace sldnet

#endif  // SLDNET_PAIR_DATA_LAYER_HPP_

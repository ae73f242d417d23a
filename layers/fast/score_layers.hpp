// Stand-ins for the layers that end a net, each with or without the Resize
// layer before it. With one, that layer's bottoms come first.
#ifndef SLDNET_FAST_SCORE_LAYERS_HPP_
#define SLDNET_FAST_SCORE_LAYERS_HPP_

#include <vector>

#include "cpu/scores.hpp"
#include "resize_layer.hpp"

namespace sldnet {

class ScoreLayer : public StandIn {
 public:
  ScoreLayer(Layer* stock, const ResizeLayer* resize)
      : StandIn(stock), resize_(resize) {}

  void Reshape(const Blobs& bottom, const Blobs& top) override;
  Need NeedOf(int) const override { return Need::kFp32; }

 protected:
  Shape EnlargedShape(const Blobs& bottom) const;
  EnlargedScores Scores(const Blobs& bottom) const;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;

  const ResizeLayer* resize_;
};

class FastSoftmax : public ScoreLayer {
 public:
  using ScoreLayer::ScoreLayer;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
};

class FastArgMax : public ScoreLayer {
 public:
  using ScoreLayer::ScoreLayer;
  void Reshape(const Blobs& bottom, const Blobs& top) override;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
};

class FastSoftmaxLoss : public ScoreLayer {
 public:
  FastSoftmaxLoss(Layer* stock, const ResizeLayer* resize)
      : ScoreLayer(stock, resize) {
    set_loss(0, stock->loss(0));
  }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  SLDNET_GPU_PASSES;

 private:
  // Also sets the normaliser. Returns the label to ignore.
  float CheckLabels(const Blobs& bottom);

  float normaliser_ = 1;
};

}  // namespace sldnet

#endif  // SLDNET_FAST_SCORE_LAYERS_HPP_

// BatchNorm, Scale and ReLU as one pass, where no convolution can absorb them.
// Either of the first two may be absent.
#ifndef SLDNET_FAST_NORMALISATION_BLOCK_HPP_
#define SLDNET_FAST_NORMALISATION_BLOCK_HPP_

#include <vector>

#include "fast/channel_affine.hpp"

namespace sldnet {

class NormalisationBlock : public StandIn {
 public:
  NormalisationBlock(Layer* batch_norm, Layer* scale, bool relu)
      : StandIn(batch_norm ? batch_norm : scale),
        affine_(batch_norm, scale),
        live_(batch_norm && !HasFrozenStatistics(*batch_norm)),
        relu_(relu) {}

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;

 private:
  void AddToRunningSums(const Moments& moments, Index pixels);

  ChannelAffine affine_;
  bool live_, relu_;
};

}  // namespace sldnet

#endif  // SLDNET_FAST_NORMALISATION_BLOCK_HPP_

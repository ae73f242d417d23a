// Stand-in for MAX Pooling, with or without its second top, the mask.
#ifndef SLDNET_FAST_MAX_POOLING_HPP_
#define SLDNET_FAST_MAX_POOLING_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class FastMaxPooling : public StandIn {
 public:
  using StandIn::StandIn;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
};

}  // namespace sldnet

#endif  // SLDNET_FAST_MAX_POOLING_HPP_

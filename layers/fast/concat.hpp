// Stand-in for Concat along the channels.
#ifndef SLDNET_FAST_CONCAT_HPP_
#define SLDNET_FAST_CONCAT_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class FastConcat : public StandIn {
 public:
  using StandIn::StandIn;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
};

}  // namespace sldnet

#endif  // SLDNET_FAST_CONCAT_HPP_

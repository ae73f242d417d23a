// Stand-ins for the stock layers that treat each value by itself.
#ifndef SLDNET_FAST_ELEMENTWISE_HPP_
#define SLDNET_FAST_ELEMENTWISE_HPP_

#include <vector>

#include "net/tensor_layer.hpp"

namespace sldnet {

class FastRelu : public StandIn {
 public:
  using StandIn::StandIn;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
};

class FastDropout : public StandIn {
 public:
  using StandIn::StandIn;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;

 private:
  Tensor Thinned(const Tensor& values) const;

  // The mask follows from this, so that backward can draw it again.
  std::uint32_t seed_ = 0;
};

// Eltwise SUM without coefficients.
class FastSum : public StandIn {
 public:
  using StandIn::StandIn;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
};

class FastSplit : public StandIn {
 public:
  using StandIn::StandIn;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;
};

}  // namespace sldnet

#endif  // SLDNET_FAST_ELEMENTWISE_HPP_

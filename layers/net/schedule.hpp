// How a net runs. Caffe's Net still walks its layers, and asks the
// schedule to do each one's part: a fused step runs at its last layer.
#ifndef SLDNET_NET_SCHEDULE_HPP_
#define SLDNET_NET_SCHEDULE_HPP_

#include <memory>

namespace caffe {
class ComputeParameter;
template <typename Dtype>
class Net;
}  // namespace caffe

namespace sldnet {

class Schedule {
 public:
  // Null for a net of doubles, which runs stock code.
  static std::shared_ptr<Schedule> For(const caffe::Net<float>& net,
                                       const caffe::ComputeParameter& compute);
  static std::shared_ptr<Schedule> For(const caffe::Net<double>&,
                                       const caffe::ComputeParameter&) {
    return nullptr;
  }
  virtual ~Schedule() = default;

  virtual void Reshape() = 0;
  // Only a pass through the whole net, which nobody watches layer by layer,
  // fuses layers and recycles blobs.
  virtual float Forward(int layer, bool whole) = 0;
  // Follows the last forward pass. The backward pass covers start down to end.
  virtual void Backward(int layer, int start, int end) = 0;
};

}  // namespace sldnet

#endif  // SLDNET_NET_SCHEDULE_HPP_

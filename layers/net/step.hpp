// One piece of a net's pass: a layer, its stand-in, or several layers fused.
#ifndef SLDNET_NET_STEP_HPP_
#define SLDNET_NET_STEP_HPP_

#include <memory>
#include <vector>

#include "caffe/net.hpp"
#include "net/tensor_layer.hpp"

namespace sldnet {

using Net = caffe::Net<float>;

struct Step {
  // The net's layers from first to last.
  int first, last;
  Layer* layer;
  std::shared_ptr<TensorLayer> owned;
  Blobs bottom, top;
  std::vector<bool> propagate_down;

  // Null for stock code.
  TensorLayer* fast() const { return dynamic_cast<TensorLayer*>(layer); }
};

// Layer i by itself, through its stand-in if it has one and `stand_in` is set.
Step SingleStep(const Net& net, int i, bool stand_in);

// The longest run of `singles` from `first` on that can be one step. With
// `may_hide`, it may leave out blobs and diffs that users could otherwise read.
Step FusedStep(const Net& net, const std::vector<Step>& singles, int first,
               bool may_hide);

}  // namespace sldnet

#endif  // SLDNET_NET_STEP_HPP_

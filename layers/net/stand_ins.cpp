// Which stock layers have a stand-in, and under which options.
#include "fast/concat.hpp"
#include "fast/convolution_block.hpp"
#include "fast/elementwise.hpp"
#include "fast/max_pooling.hpp"
#include "fast/normalisation_block.hpp"
#include "fast/score_layers.hpp"
#include "net/step.hpp"

namespace sldnet {
namespace {

template <typename Param>
bool DefaultEngine(const Param& param) {
  return param.engine() == Param::DEFAULT;
}

TensorLayer* NewStandIn(const Step& step, bool needs_backward) {
  Layer* layer = step.layer;
  const caffe::LayerParameter& p = layer->layer_param();
  const std::string& type = p.type();
  const bool one_to_one = step.bottom.size() == 1 && step.top.size() == 1;
  const bool in_place = !step.top.empty() && step.top[0] == step.bottom[0];

  if (type == "SoftmaxWithLoss" && step.top.size() == 1 &&
      p.softmax_param().axis() == 1 && DefaultEngine(p.softmax_param())) {
    return new FastSoftmaxLoss(layer, nullptr);
  }
  if (p.loss_weight_size() > 0) return nullptr;
  if (type == "Convolution" && one_to_one && !in_place &&
      p.convolution_param().axis() == 1 &&
      !p.convolution_param().force_nd_im2col() &&
      DefaultEngine(p.convolution_param())) {
    return new ConvolutionBlock({layer});
  }
  if (type == "BatchNorm") return new NormalisationBlock(layer, nullptr, false);
  if (type == "Scale" && one_to_one && p.scale_param().axis() == 1 &&
      layer->blobs()[0]->num_axes() == 1) {
    return new NormalisationBlock(nullptr, layer, false);
  }
  if (type == "ReLU" && DefaultEngine(p.relu_param())) {
    return new FastRelu(layer);
  }
  if (type == "Dropout") return new FastDropout(layer);
  if (type == "Split") return new FastSplit(layer);
  if (type == "Eltwise" && p.eltwise_param().coeff_size() == 0 &&
      p.eltwise_param().operation() == caffe::EltwiseParameter::SUM) {
    return new FastSum(layer);
  }
  if (type == "Concat" && step.bottom.size() > 1 &&
      p.concat_param().axis() == 1 && p.concat_param().concat_dim() == 1) {
    return new FastConcat(layer);
  }
  if (type == "Pooling" && !p.pooling_param().global_pooling() &&
      p.pooling_param().pool() == caffe::PoolingParameter::MAX &&
      DefaultEngine(p.pooling_param())) {
    return new FastMaxPooling(layer);
  }
  if (needs_backward) return nullptr;
  if (type == "Softmax" && p.softmax_param().axis() == 1 &&
      DefaultEngine(p.softmax_param())) {
    return new FastSoftmax(layer, nullptr);
  }
  if (type == "ArgMax" && p.argmax_param().axis() == 1 &&
      p.argmax_param().top_k() == 1 && !p.argmax_param().out_max_val()) {
    return new FastArgMax(layer, nullptr);
  }
  return nullptr;
}

}  // namespace

Step SingleStep(const Net& net, int i, bool stand_in) {
  Layer* layer = net.layers()[i].get();
  Step step{i,
            i,
            layer,
            nullptr,
            net.bottom_vecs()[i],
            net.top_vecs()[i],
            net.bottom_need_backward()[i]};
  if (layer->layer_param().type() == "DeformableConvolution") {
    step.owned.reset(new ConvolutionBlock({layer}));
    step.owned->set_loss(0, layer->loss(0));
  } else if (stand_in && !step.bottom.empty() &&
             step.bottom[0]->num_axes() == 4 && step.bottom[0]->count() > 0) {
    step.owned.reset(NewStandIn(step, net.layer_need_backward()[i]));
  }
  if (step.owned) step.layer = step.owned.get();
  return step;
}

}  // namespace sldnet

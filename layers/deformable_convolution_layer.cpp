#include "deformable_convolution_layer.hpp"

namespace sldnet {

void DeformableConvolutionLayer::LayerSetUp(const Blobs& bottom,
                                            const Blobs& top) {
  const auto& param = layer_param_.convolution_param();
  const std::string& name = layer_param_.name();
  Require(bottom[0]->num_axes() == 4 && param.axis() == 1, "Layer '", name,
          "' needs N x C x H x W values, not ", bottom[0]->shape_string(), ".");
  Require(top[0] != bottom[0], "Layer '", name, "' cannot run in place.");
  Require(param.group() > 0 && bottom[0]->channels() % param.group() == 0 &&
              param.num_output() % param.group() == 0,
          "Layer '", name, "' needs a group that divides both its ",
          bottom[0]->channels(), " inputs and its ", param.num_output(),
          " outputs.");
  BaseConvolutionLayer::LayerSetUp(bottom, top);
  block_ = std::make_unique<ConvolutionBlock>(ConvolutionBlock::Parts{this});
}

SLDNET_REGISTER_LAYER(DeformableConvolution);

}  // namespace sldnet

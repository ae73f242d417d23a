#include "gpu/maps.hpp"
#include "resize_layer.hpp"

namespace sldnet {

void ResizeLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  const auto& param = layer_param_.resize_param();
  const auto resize = param.mode() == caffe::ResizeParameter::NEAREST
                          ? gpu::ResizeNearest
                          : gpu::ResizeBilinear;
  resize(bottom[0]->gpu_data(), ShapeOf(*bottom[0]), top[0]->mutable_gpu_data(),
         ShapeOf(*top[0]), param.align_corners());
}

void ResizeLayer::Backward_gpu(const Blobs& top,
                               const std::vector<bool>& propagate_down,
                               const Blobs& bottom) {
  const auto& param = layer_param_.resize_param();
  const bool smooth = param.mode() == caffe::ResizeParameter::BILINEAR;
  gpu::ZeroGradients(propagate_down, bottom, smooth ? 1 : 0);
  if (!smooth || !propagate_down[0]) return;
  gpu::ResizeGradient(top[0]->gpu_diff(), ShapeOf(*top[0]),
                      bottom[0]->mutable_gpu_diff(), ShapeOf(*bottom[0]),
                      param.align_corners());
}

}  // namespace sldnet

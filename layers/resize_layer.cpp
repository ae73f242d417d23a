#include "resize_layer.hpp"

#include "cpu/resize.hpp"

namespace sldnet {

Shape ResizeLayer::OutputShape(const Blobs& bottom) const {
  const auto& param = layer_param_.resize_param();
  const bool has_model = layer_param_.bottom_size() == 2;
  ExpectImages(bottom, {}, 1 + has_model);
  const bool has_size = param.height() > 0 && param.width() > 0;
  const Index unit = param.multiple_of();
  Expect(has_model + has_size + (unit > 0) == 1 &&
             has_size == (param.has_height() || param.has_width()),
         "needs just one of: a second bottom, a height and a width, or "
         "multiple_of.");
  const Shape input = ShapeOf(*bottom[0]);
  if (unit > 0) {
    const auto rounded = [unit](Index size) {
      return std::max(unit, (size + unit / 2) / unit * unit);
    };
    return input.WithSize(rounded(input.h), rounded(input.w));
  }
  return has_model ? input.WithSize(bottom[1]->height(), bottom[1]->width())
                   : input.WithSize(param.height(), param.width());
}

void ResizeLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 1);
  sldnet::Reshape(top[0], OutputShape(bottom));
}

void ResizeLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const auto& param = layer_param_.resize_param();
  const auto resize = param.mode() == caffe::ResizeParameter::NEAREST
                          ? ResizeNearest
                          : ResizeBilinear;
  Data(top[0]).Store(
      resize(Data(bottom[0]).Load(), ShapeOf(*top[0]), param.align_corners()));
}

void ResizeLayer::Backward_cpu(const Blobs& top,
                               const std::vector<bool>& propagate_down,
                               const Blobs& bottom) {
  const auto& param = layer_param_.resize_param();
  const bool smooth = param.mode() == caffe::ResizeParameter::BILINEAR;
  ZeroGradients(propagate_down, bottom, smooth ? 1 : 0);
  if (!smooth || !propagate_down[0]) return;
  const Tensor dy = Diff(top[0]).Load();
  Diff(bottom[0]).Store(
      ResizeGradient(dy, ShapeOf(*bottom[0]), param.align_corners())
          .As(dy.type()));
}

SLDNET_REGISTER_LAYER(Resize);

}  // namespace sldnet

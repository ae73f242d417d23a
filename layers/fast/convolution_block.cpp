#include "fast/convolution_block.hpp"

#include "cpu/deformable_convolution.hpp"
#include "cpu/plain_convolution.hpp"
#include "cpu/pyramid_convolution.hpp"

namespace sldnet {
namespace {

Geometry GeometryOf(Layer* convolution) {
  const auto& param = convolution->layer_param().convolution_param();
  const Blob& weights = *convolution->blobs()[0];
  const auto window = [&](int axis) {
    const auto pick = [axis](const auto& values, int otherwise) -> int {
      return values.empty() ? otherwise
                            : values[std::min(axis, values.size() - 1)];
    };
    const int stride = axis == 0 ? param.stride_h() : param.stride_w();
    return Window{weights.shape(2 + axis),
                  pick(param.stride(), std::max(stride, 1)),
                  pick(param.pad(), axis == 0 ? param.pad_h() : param.pad_w()),
                  pick(param.dilation(), 1)};
  };
  return {window(0), window(1), Index{weights.shape(1)} * param.group(),
          weights.shape(0), param.group()};
}

}  // namespace

ConvolutionBlock::ConvolutionBlock(const Parts& parts)
    : StandIn(parts.convolution),
      parts_(parts),
      geometry_(GeometryOf(stock_)),
      deformable_(stock_->layer_param().type() == "DeformableConvolution"),
      affine_(parts.batch_norm, parts.scale) {
  MakeKernel();
}

void ConvolutionBlock::Configure(const Settings& settings) {
  StandIn::Configure(settings);
  geometry_.keeps_ties = settings.keeps_ties;
  MakeKernel();
}

void ConvolutionBlock::MakeKernel() {
  if (deformable_) {
    kernel_ = std::make_unique<DeformableConvolution>(geometry_);
  } else if (parts_.pyramid) {
    kernel_ = std::make_unique<PyramidConvolution>(
        geometry_, parts_.pyramid->align_corners());
  } else {
    kernel_ = std::make_unique<PlainConvolution>(geometry_, geometry_.inputs);
  }
}

void ConvolutionBlock::Reshape(const Blobs& bottom, const Blobs& top) {
  const Geometry& g = geometry_;
  const Shape input = ShapeOf(*bottom[0]);
  Expect(bottom[0]->num_axes() == 4 && input.count() > 0 &&
             (parts_.pyramid || input.c == g.inputs),
         "needs N x ", g.inputs, " x H x W values, not ",
         bottom[0]->shape_string(), ".");
  Expect(g.y.OutputSize(input.h) > 0 && g.x.OutputSize(input.w) > 0,
         "has a kernel larger than its padded ", input.h, " x ", input.w,
         " input.");
  if (deformable_) CheckOffsets(*bottom[1], g.OutputShape(input));
  sldnet::Reshape(top[0], g.OutputShape(input));
}

void ConvolutionBlock::CheckOffsets(const Blob& offsets,
                                    const Shape& output) const {
  const Shape shape = ShapeOf(offsets);
  const Index per_group = 2 * geometry_.taps();
  Expect(offsets.num_axes() == 4 && shape == output.WithChannels(shape.c) &&
             shape.c > 0 && shape.c % per_group == 0 &&
             geometry_.inputs % (shape.c / per_group) == 0,
         "needs offsets of ", output.n, " x (G * ", per_group, ") x ", output.h,
         " x ", output.w, ", where G divides its ", geometry_.inputs,
         " input channels, not ", offsets.shape_string(), ".");
}

Filter ConvolutionBlock::FoldedFilter() const {
  const Blob& weights = *stock_->blobs()[0];
  return Filter(
      weights.cpu_data(), weights.count(),
      affine_.is_identity() ? std::vector<float>() : affine_.multiplier);
}

void ConvolutionBlock::FoldIfChanged() {
  std::vector<std::uint64_t> versions;
  for (Layer* layer : {stock_, parts_.batch_norm, parts_.scale}) {
    if (!layer) continue;
    for (const auto& blob : layer->blobs()) {
      versions.push_back(blob->data()->version());
    }
  }
  if (filter_ && versions == versions_) return;
  versions_ = std::move(versions);
  affine_.Update(geometry_.outputs);
  filter_ = FoldedFilter();
  bias_ = affine_.shift;
  if (stock_->blobs().size() > 1) {
    const float* bias = stock_->blobs()[1]->cpu_data();
    for (Index o = 0; o < geometry_.outputs; ++o) {
      bias_[o] += bias[o] * affine_.multiplier[o];
    }
  }
}

void ConvolutionBlock::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  FoldIfChanged();
  std::vector<Tensor> inputs{Data(bottom[0]).Load(settings_.precision)};
  for (std::size_t i = 1; i < bottom.size() - parts_.residual; ++i) {
    inputs.push_back(Data(bottom[i]).Load(Type::kFp32));
  }
  const Tensor residual =
      parts_.residual ? Data(bottom.back()).Load() : Tensor();
  const Tensor y = kernel_->Forward(
      inputs, &*filter_,
      {bias_.data(), residual, parts_.relu, settings_.output_type});
  Data(top[0]).Store(y);
  inputs.push_back(parts_.relu ? y : Tensor());
  Save(std::move(inputs));
  // In training the weights change before the packed copy could serve again.
  if (settings_.needs_backward && settings_.reuse_memory) {
    filter_.reset();
  } else {
    filter_->Trim();
  }
}

void ConvolutionBlock::Backward_cpu(const Blobs& top,
                                    const std::vector<bool>& propagate_down,
                                    const Blobs& bottom) {
  std::vector<Tensor> inputs = Saved();
  const bool needs_sums =
      stock_->param_propagate_down(1) || affine_.NeedsSums();
  std::vector<float> sums;
  const Tensor dy = RectifiedGradient(Diff(top[0]).Load(), inputs.back(),
                                      needs_sums ? &sums : nullptr);
  inputs.pop_back();
  if (parts_.residual && propagate_down.back()) Diff(bottom.back()).Store(dy);

  Buffer folded_gradient;
  if (stock_->param_propagate_down(0) || affine_.NeedsProducts()) {
    folded_gradient = Allocate(stock_->blobs()[0]->count() * sizeof(float));
  }
  Gradients gradients{propagate_down, std::vector<Tensor>(inputs.size()),
                      static_cast<float*>(folded_gradient.get())};
  Filter filter = FoldedFilter();
  kernel_->Backward(inputs, dy.As(settings_.precision), &filter, &gradients);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (propagate_down[i]) Diff(bottom[i]).Store(gradients.inputs[i]);
  }
  AddParameterGradients(gradients.weights, sums);
}

void ConvolutionBlock::AddParameterGradients(const float* folded_gradient,
                                             const std::vector<float>& sums) {
  const auto& blobs = stock_->blobs();
  const Index outputs = geometry_.outputs, row = blobs[0]->count(1);
  const float* multipliers = affine_.multiplier.data();
  // Each output's sum of dy * (x - mean), x being the convolution's own result.
  std::vector<float> products(outputs);
  if (folded_gradient) {
    const float* weights = blobs[0]->cpu_data();
    float* diff = stock_->param_propagate_down(0) ? blobs[0]->mutable_cpu_diff()
                                                  : nullptr;
    float* dots = affine_.NeedsProducts() ? products.data() : nullptr;
    ParallelFor(outputs, row, [=](Index begin, Index end) {
      for (Index o = begin; o < end; ++o) {
        const float multiplier = multipliers[o];
        if (diff) {
#pragma omp simd
          for (Index i = o * row; i < (o + 1) * row; ++i) {
            diff[i] += multiplier * folded_gradient[i];
          }
        }
        if (!dots) continue;
        float dot = 0;
#pragma omp simd reduction(+ : dot)
        for (Index i = o * row; i < (o + 1) * row; ++i) {
          dot += weights[i] * folded_gradient[i];
        }
        dots[o] = dot;
      }
    });
  }
  if (sums.empty()) return;
  const float* bias = blobs.size() > 1 ? blobs[1]->cpu_data() : nullptr;
  float* bias_diff =
      stock_->param_propagate_down(1) ? blobs[1]->mutable_cpu_diff() : nullptr;
  for (Index o = 0; o < outputs; ++o) {
    products[o] += ((bias ? bias[o] : 0) - affine_.mean[o]) * sums[o];
    if (bias_diff) bias_diff[o] += multipliers[o] * sums[o];
  }
  affine_.AddGradients(sums, products);
}

}  // namespace sldnet

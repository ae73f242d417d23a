// On the GPU nothing is fused, so a block is its convolution alone.
#include "fast/convolution_block.hpp"
#include "gpu/for_each.cuh"

namespace sldnet {
namespace {

void AddBias(const float* bias, Shape shape, float* y) {
  gpu::ForEach(shape, [=] __device__(gpu::Place p) { y[p.i] += bias[p.c]; });
}

void AddBiasGradient(const float* dy, Shape shape, float* of_bias) {
  gpu::AddChannelSums(
      shape,
      [=] __device__(Index n, Index c, Index pixel) {
        return dy[(n * shape.c + c) * shape.h * shape.w + pixel];
      },
      of_bias);
}

}  // namespace

gpu::ConvolutionInputs ConvolutionBlock::PrepareGpu(const Blobs& bottom) {
  if (!gpu_kernel_) {
    gpu::Math math = settings_.gpu_math;
    // cuDNN would round the result too, which offsets and scores must not be.
    if (!deformable_ && math == gpu::Math::kBf16 && settings_.exact_output) {
      math = gpu::Math::kTf32;
    }
    gpu_kernel_ = deformable_ ? gpu::NewDeformableConvolution(geometry_, math)
                              : gpu::NewPlainConvolution(geometry_, math);
  }
  gpu::ConvolutionInputs inputs{ShapeOf(*bottom[0]), bottom[0]->gpu_data(),
                                stock_->blobs()[0]->gpu_data()};
  if (deformable_) {
    inputs.offsets = bottom[1]->gpu_data();
    inputs.offset_groups = bottom[1]->channels() / (2 * geometry_.taps());
  }
  return inputs;
}

void ConvolutionBlock::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  const gpu::ConvolutionInputs inputs = PrepareGpu(bottom);
  float* y = top[0]->mutable_gpu_data();
  gpu_kernel_->Forward(inputs, y);
  if (stock_->blobs().size() < 2) return;
  AddBias(stock_->blobs()[1]->gpu_data(), ShapeOf(*top[0]), y);
}

void ConvolutionBlock::Backward_gpu(const Blobs& top,
                                    const std::vector<bool>& propagate_down,
                                    const Blobs& bottom) {
  const gpu::ConvolutionInputs inputs = PrepareGpu(bottom);
  const float* dy = top[0]->gpu_diff();
  const auto& blobs = stock_->blobs();
  gpu_kernel_->Backward(
      inputs, dy,
      {propagate_down[0] ? bottom[0]->mutable_gpu_diff() : nullptr,
       stock_->param_propagate_down(0) ? blobs[0]->mutable_gpu_diff() : nullptr,
       deformable_ && propagate_down[1] ? bottom[1]->mutable_gpu_diff()
                                        : nullptr});
  if (!stock_->param_propagate_down(1)) return;
  AddBiasGradient(dy, ShapeOf(*top[0]), blobs[1]->mutable_gpu_diff());
}

}  // namespace sldnet

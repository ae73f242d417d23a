#include "transformer/layer_norm_layer.hpp"

#include <cmath>

namespace sldnet {
namespace {

struct Standardiser {
  Standardiser(const float* x, Index count, float eps) {
    float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
    for (Index c = 0; c < count; ++c) sum += x[c];
    const float centre = sum / count;
#pragma omp simd reduction(+ : squares)
    for (Index c = 0; c < count; ++c) {
      squares += (x[c] - centre) * (x[c] - centre);
    }
    mean = centre;
    inverse_deviation = 1 / std::sqrt(squares / count + eps);
  }

  float operator()(float x) const { return (x - mean) * inverse_deviation; }

  float mean, inverse_deviation;
};

}  // namespace

void LayerNormLayer::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 1);
  const int channels = bottom[0]->channels();
  AddParameter(0, {channels}, 1);
  AddParameter(1, {channels}, 0);
}

void LayerNormLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 1);
  Expect(bottom[0]->channels() == blobs_[0]->count(), "needs ",
         blobs_[0]->count(), " channels, not ", bottom[0]->channels(), ".");
  top[0]->ReshapeLike(*bottom[0]);
}

void LayerNormLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor input = Data(bottom[0]).Load(Type::kFp32);
  const Tensor output(input.shape(), settings_.output_type);
  const Index channels = input.shape().c;
  const float eps = layer_param_.layer_norm_param().eps();
  const float *scale = blobs_[0]->cpu_data(), *shift = blobs_[1]->cpu_data();
  const float* inputs = input.data<float>();
  WithType(output.type(), [&](auto zero) {
    using T = decltype(zero);
    T* outputs = output.data<T>();
    ParallelFor(input.shape().pixels(), channels, [=](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        const float* x = inputs + row * channels;
        T* y = outputs + row * channels;
        const Standardiser standard(x, channels, eps);
#pragma omp simd
        for (Index c = 0; c < channels; ++c) {
          y[c] = Narrow<T>(standard(x[c]) * scale[c] + shift[c]);
        }
      }
    });
  });
  Data(top[0]).Store(output);
  Save({input});
}

void LayerNormLayer::Backward_cpu(const Blobs& top,
                                  const std::vector<bool>& propagate_down,
                                  const Blobs& bottom) {
  const Tensor input = Saved()[0], given = Diff(top[0]).Load(Type::kFp32);
  const Tensor result(input.shape(), Type::kFp32);
  const Index channels = input.shape().c;
  const float eps = layer_param_.layer_norm_param().eps();
  const float *scale = blobs_[0]->cpu_data(), *inputs = input.data<float>();
  const float* gradients = given.data<float>();
  float* results = result.data<float>();
  const std::vector<float> sums = SumOverRows(
      input.shape().pixels(), 2 * channels, [=](Index row, float* sum) {
        const float* x = inputs + row * channels;
        const float* dy = gradients + row * channels;
        float* dx = results + row * channels;
        const Standardiser standard(x, channels, eps);
        float total = 0, along_x = 0;
#pragma omp simd reduction(+ : total, along_x)
        for (Index c = 0; c < channels; ++c) {
          sum[c] += dy[c] * standard(x[c]);
          sum[channels + c] += dy[c];
          total += dy[c] * scale[c];
          along_x += dy[c] * scale[c] * standard(x[c]);
        }
        const float offset = total / channels, slope = along_x / channels;
#pragma omp simd
        for (Index c = 0; c < channels; ++c) {
          dx[c] = standard.inverse_deviation *
                  (dy[c] * scale[c] - offset - slope * standard(x[c]));
        }
      });
  AddToGradient(0, sums.data());
  AddToGradient(1, sums.data() + channels);
  if (propagate_down[0]) Diff(bottom[0]).Store(result);
}

SLDNET_REGISTER_LAYER(LayerNorm);

}  // namespace sldnet

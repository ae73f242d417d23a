#include "fast/channel_affine.hpp"

#include <cmath>

namespace sldnet {

bool HasFrozenStatistics(const Layer& batch_norm) {
  const auto& param = batch_norm.layer_param();
  return param.batch_norm_param().has_use_global_stats()
             ? param.batch_norm_param().use_global_stats()
             : param.phase() == caffe::TEST;
}

void ChannelAffine::Update(Index channels) {
  Moments moments{std::vector<float>(channels), std::vector<float>(channels)};
  if (batch_norm_) {
    // Caffe stores running sums, and their weight in a third blob.
    const auto& blobs = batch_norm_->blobs();
    const float weight = blobs[2]->cpu_data()[0];
    const float factor = weight == 0 ? 0 : 1 / weight;
    const float *means = blobs[0]->cpu_data(), *squares = blobs[1]->cpu_data();
    for (Index c = 0; c < channels; ++c) {
      moments.mean[c] = means[c] * factor;
      moments.variance[c] = squares[c] * factor;
    }
  }
  Update(moments);
}

void ChannelAffine::Update(const Moments& moments) {
  const std::size_t channels = moments.mean.size();
  mean = moments.mean;
  inverse_deviation.assign(channels, 1);
  if (batch_norm_) {
    const float eps = batch_norm_->layer_param().batch_norm_param().eps();
    for (std::size_t c = 0; c < channels; ++c) {
      inverse_deviation[c] = 1 / std::sqrt(moments.variance[c] + eps);
    }
  }
  const std::size_t blobs = scale_ ? scale_->blobs().size() : 0;
  const float* gamma = blobs > 0 ? scale_->blobs()[0]->cpu_data() : nullptr;
  const float* beta = blobs > 1 ? scale_->blobs()[1]->cpu_data() : nullptr;
  multiplier.resize(channels);
  shift.resize(channels);
  for (std::size_t c = 0; c < channels; ++c) {
    multiplier[c] = inverse_deviation[c] * (gamma ? gamma[c] : 1);
    shift[c] = (beta ? beta[c] : 0) - mean[c] * multiplier[c];
  }
}

void ChannelAffine::AddGradients(const std::vector<float>& sums,
                                 const std::vector<float>& products) const {
  if (Learns(0)) {
    float* diff = scale_->blobs()[0]->mutable_cpu_diff();
    for (std::size_t c = 0; c < mean.size(); ++c) {
      diff[c] += products[c] * inverse_deviation[c];
    }
  }
  if (Learns(1)) {
    float* diff = scale_->blobs()[1]->mutable_cpu_diff();
    for (std::size_t c = 0; c < mean.size(); ++c) diff[c] += sums[c];
  }
}

Tensor RectifiedGradient(const Tensor& dy, const Tensor& y,
                         std::vector<float>* sums) {
  if (!y && !sums) return dy;
  const Tensor result = y ? Tensor(dy.shape(), dy.type()) : dy;
  const Tensor gate = y ? y.As(dy.type()) : y;
  const Index channels = dy.shape().c;
  WithType(dy.type(), [&](auto zero) {
    using T = decltype(zero);
    const T *in = dy.data<T>(), *output = gate.data<T>();
    T* out = result.data<T>();
    auto totals =
        SumOverRows(dy.shape().pixels(), channels, [=](Index row, float* sum) {
          const Index start = row * channels;
          if (output) {
#pragma omp simd
            for (Index i = start; i < start + channels; ++i) {
              const T value = in[i];
              out[i] = Widen(output[i]) > 0 ? value : T{};
            }
          }
#pragma omp simd
          for (Index c = 0; c < channels; ++c) sum[c] += Widen(out[start + c]);
        });
    if (sums) *sums = std::move(totals);
  });
  return result;
}

}  // namespace sldnet

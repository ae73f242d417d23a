#include "fast/normalisation_block.hpp"

#include <cmath>

namespace sldnet {
namespace {

// Each channel's sum of term(a, b, channel) over the pixels of a and b.
template <typename Term>
std::vector<float> ChannelSums(const Tensor& a, const Tensor& b, Term term) {
  const Index channels = a.shape().c;
  std::vector<float> sums;
  WithType(a.type(), [&](auto zero) {
    using T = decltype(zero);
    const T *first = a.data<T>(), *second = b.data<T>();
    sums =
        SumOverRows(a.shape().pixels(), channels, [=](Index row, float* sum) {
#pragma omp simd
          for (Index c = 0; c < channels; ++c) {
            const Index i = row * channels + c;
            sum[c] += term(Widen(first[i]), Widen(second[i]), c);
          }
        });
  });
  return sums;
}

Moments MomentsOf(const Tensor& x) {
  const float pixels = x.shape().pixels();
  Moments moments;
  moments.mean = ChannelSums(x, x, [](float v, float, Index) { return v; });
  for (float& mean : moments.mean) mean /= pixels;
  const float* mean = moments.mean.data();
  moments.variance = ChannelSums(x, x, [=](float v, float, Index c) {
    return (v - mean[c]) * (v - mean[c]);
  });
  for (float& variance : moments.variance) variance /= pixels;
  return moments;
}

}  // namespace

void NormalisationBlock::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor x = Data(bottom[0]).Load();
  if (live_) {
    const Moments moments = MomentsOf(x);
    AddToRunningSums(moments, x.shape().pixels());
    affine_.Update(moments);
  } else {
    affine_.Update(x.shape().c);
  }
  const float* multiplier = affine_.multiplier.data();
  const float *shift = affine_.shift.data(), floor = relu_ ? 0 : -INFINITY;
  const Tensor y = CombineByChannel(x, x, [=](float v, float, Index c) {
    return AtLeast(v * multiplier[c] + shift[c], floor);
  });
  Data(top[0]).Store(y);
  Save({x, relu_ ? y : Tensor()});
}

void NormalisationBlock::AddToRunningSums(const Moments& moments,
                                          Index pixels) {
  const auto& blobs = stock_->blobs();
  const float keep =
      stock_->layer_param().batch_norm_param().moving_average_fraction();
  const float unbiased = pixels > 1 ? float(pixels) / (pixels - 1) : 1;
  float* means = blobs[0]->mutable_cpu_data();
  float* variances = blobs[1]->mutable_cpu_data();
  for (std::size_t c = 0; c < moments.mean.size(); ++c) {
    means[c] = keep * means[c] + moments.mean[c];
    variances[c] = keep * variances[c] + unbiased * moments.variance[c];
  }
  float& weight = blobs[2]->mutable_cpu_data()[0];
  weight = keep * weight + 1;
}

void NormalisationBlock::Backward_cpu(const Blobs& top,
                                      const std::vector<bool>& propagate_down,
                                      const Blobs& bottom) {
  const std::vector<Tensor> saved = Saved();
  const Tensor& x = saved[0];
  std::vector<float> sums;
  const Tensor dy =
      RectifiedGradient(Diff(top[0]).Load(x.type()), saved[1], &sums);
  const float* mean = affine_.mean.data();
  std::vector<float> products =
      ChannelSums(dy, x, [=](float gradient, float v, Index c) {
        return gradient * (v - mean[c]);
      });
  affine_.AddGradients(sums, products);
  if (!propagate_down[0]) return;

  // Live moments depend on x too, which takes two terms away from dy.
  const float share = live_ ? 1.f / x.shape().pixels() : 0;
  for (std::size_t c = 0; c < sums.size(); ++c) {
    const float inverse = affine_.inverse_deviation[c];
    sums[c] *= share;
    products[c] *= share * inverse * inverse;
  }
  const float* multiplier = affine_.multiplier.data();
  const float *offset = sums.data(), *slope = products.data();
  Diff(bottom[0]).Store(
      CombineByChannel(dy, x, [=](float gradient, float v, Index c) {
        return multiplier[c] *
               (gradient - offset[c] - slope[c] * (v - mean[c]));
      }));
}

}  // namespace sldnet

#include "fast/elementwise.hpp"

#include <functional>

#include "caffe/util/math_functions.hpp"

namespace sldnet {
namespace {

// In fp32 unless both are bf16.
Tensor Add(const Tensor& a, const Tensor& b) {
  return a.type() == Type::kFp32 ? Combine(a, b, std::plus<float>())
                                 : Combine(b, a, std::plus<float>());
}

// MurmurHash3's finaliser.
inline std::uint32_t Mix(std::uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6bu;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  return bits ^ bits >> 16;
}

}  // namespace

void FastRelu::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const float slope = stock_->layer_param().relu_param().negative_slope();
  const Tensor x = Data(bottom[0]).Load();
  const Tensor y =
      Map(x, [=](float v) { return AtLeast(v, 0) + slope * std::min(v, 0.f); });
  Data(top[0]).Store(y);
  // The next layer keeps y anyway.
  Save({slope >= 0 ? y : x});
}

void FastRelu::Backward_cpu(const Blobs& top,
                            const std::vector<bool>& propagate_down,
                            const Blobs& bottom) {
  if (!propagate_down[0]) return;
  const float slope = stock_->layer_param().relu_param().negative_slope();
  Diff(bottom[0]).Store(
      Combine(Diff(top[0]).Load(), Saved()[0],
              [=](float dy, float v) { return v > 0 ? dy : slope * dy; }));
}

Tensor FastDropout::Thinned(const Tensor& values) const {
  if (phase_ != caffe::TRAIN) return values;
  const float ratio = stock_->layer_param().dropout_param().dropout_ratio();
  const float scale = 1 / (1 - ratio);
  const std::uint32_t threshold = ratio * 4294967295., seed = seed_;
  return CombineRows(
      values, values, 4096, [=](float v, float, Index row, Index column) {
        const std::uint32_t key = Mix(seed + std::uint32_t(row) * 0x9e3779b9u);
        return Mix(key + std::uint32_t(column)) >= threshold ? v * scale : 0;
      });
}

void FastDropout::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  if (phase_ == caffe::TRAIN) seed_ = caffe::caffe_rng_rand();
  Data(top[0]).Store(Thinned(Data(bottom[0]).Load()));
}

void FastDropout::Backward_cpu(const Blobs& top,
                               const std::vector<bool>& propagate_down,
                               const Blobs& bottom) {
  if (propagate_down[0]) Diff(bottom[0]).Store(Thinned(Diff(top[0]).Load()));
}

void FastSum::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  Tensor sum = Data(bottom[0]).Load();
  for (std::size_t i = 1; i < bottom.size(); ++i) {
    sum = Add(sum, Data(bottom[i]).Load());
  }
  Data(top[0]).Store(sum);
}

void FastSum::Backward_cpu(const Blobs& top,
                           const std::vector<bool>& propagate_down,
                           const Blobs& bottom) {
  const Tensor dy = Diff(top[0]).Load();
  for (std::size_t i = 0; i < bottom.size(); ++i) {
    if (propagate_down[i]) Diff(bottom[i]).Store(dy);
  }
}

void FastSplit::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  for (Blob* copy : top) copy->ShareData(*bottom[0]);
}

void FastSplit::Backward_cpu(const Blobs& top,
                             const std::vector<bool>& propagate_down,
                             const Blobs& bottom) {
  if (!propagate_down[0]) return;
  Tensor sum;
  for (const Blob* copy : top) {
    if (Diff(copy).IsZero()) continue;
    sum = sum ? Add(sum, Diff(copy).Load()) : Diff(copy).Load();
  }
  sum ? Diff(bottom[0]).Store(sum) : Diff(bottom[0]).StoreZero();
}

}  // namespace sldnet

#include "transformer/gelu_layer.hpp"

#include <cmath>

namespace sldnet {
namespace {

inline float NormalDensity(float x) {
  return 0.39894228f * ExpOfNegative(-0.5f * x * x);
}

// Abramowitz and Stegun's formula 26.2.17.
inline float NormalShareBelow(float x) {
  const float t = 1 / (1 + 0.2316419f * std::fabs(x));
  float series = 1.330274429f;
  for (const float term :
       {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f, 0.f}) {
    series = series * t + term;
  }
  const float tail = NormalDensity(x) * series;
  return x < 0 ? tail : 1 - tail;
}

}  // namespace

void GELULayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 1);
  top[0]->ReshapeLike(*bottom[0]);
}

void GELULayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor x = Data(bottom[0]).Load();
  Data(top[0]).Store(Map(x, [](float v) { return v * NormalShareBelow(v); }));
  Save({x});
}

void GELULayer::Backward_cpu(const Blobs& top,
                             const std::vector<bool>& propagate_down,
                             const Blobs& bottom) {
  if (!propagate_down[0]) return;
  Diff(bottom[0]).Store(
      Combine(Diff(top[0]).Load(), Saved()[0], [](float dy, float x) {
        return dy * (NormalShareBelow(x) + x * NormalDensity(x));
      }));
}

SLDNET_REGISTER_LAYER(GELU);

}  // namespace sldnet

#include "gpu/for_each.cuh"
#include "gpu/maps.hpp"
#include "gpu/scores.hpp"

namespace sldnet::gpu {

std::vector<LabelSums> SumByLabel(const Blob& scores, const Blob& labels,
                                  Shape full, float ignored) {
  const Index pixels = full.h * full.w, count = full.c;
  const Scratch<> enlarged(full.count()), normalisers(full.pixels());
  float *z = enlarged.get(), *log_sums = normalisers.get();
  ResizeBilinear(scores.gpu_data(), ShapeOf(scores), z, full, false);
  // In logarithms, so that a label of tiny probability keeps its true loss.
  ForEach({full.n, 1, 1, pixels}, [=] __device__(Place p) {
    const float* v = z + p.n * count * pixels + p.x;
    float peak = v[0], sum = 0;
    for (Index c = 0; c < count; ++c) peak = fmaxf(peak, v[c * pixels]);
    for (Index c = 0; c < count; ++c) sum += expf(v[c * pixels] - peak);
    log_sums[p.i] = peak + logf(sum);
  });
  const float* truths = labels.gpu_data();
  const Scratch<LabelSums> sums(full.n * count);
  AddChannelSums(
      {1, full.n * count, 1, pixels},
      [=] __device__(Index, Index plane, Index i) {
        const Index pixel = plane / count * pixels + i;
        const float truth = truths[pixel];
        if (truth == ignored) return LabelSums{};
        const float log_p = z[plane * pixels + i] - log_sums[pixel];
        const float p = expf(log_p);
        return Index(truth) == plane % count ? LabelSums{1, -log_p, p, p}
                                             : LabelSums{0, 0, 0, p};
      },
      sums.Zeroed());
  return sums.Download();
}

void SumByLabelGradient(Blob* scores, const Blob& labels, Shape full,
                        float ignored, const std::vector<LabelSums>& slopes,
                        float weight) {
  const Index pixels = full.h * full.w, count = full.c;
  const Scratch<> enlarged(full.count());
  float* values = enlarged.get();
  ResizeBilinear(scores->gpu_data(), ShapeOf(*scores), values, full, false);
  Softmax(values, full);
  const Scratch<LabelSums> uploaded(slopes);
  const LabelSums* all_slopes = uploaded.get();
  const float* truths = labels.gpu_data();
  ForEach({full.n, 1, 1, pixels}, [=] __device__(Place p) {
    float* v = values + p.n * count * pixels + p.x;
    if (truths[p.i] == ignored) {
      for (Index c = 0; c < count; ++c) v[c * pixels] = 0;
      return;
    }
    const LabelSums* slope = all_slopes + p.n * count;
    const Index truth = truths[p.i];
    const float pull = slope[truth].Pull(v[truth * pixels]);
    float mean = pull;
    for (Index c = 0; c < count; ++c)
      mean += v[c * pixels] * slope[c].predicted;
    for (Index c = 0; c < count; ++c) {
      v[c * pixels] *= weight * (slope[c].predicted - mean);
    }
    v[truth * pixels] += weight * pull;
  });
  ResizeGradient(values, full, scores->mutable_gpu_diff(), ShapeOf(*scores),
                 false);
}

}  // namespace sldnet::gpu

#include "gpu/for_each.cuh"
#include "gpu/maps.hpp"
#include "transformer/token_map_layer.hpp"

namespace sldnet {
namespace {

// In each of the rows, the class token comes before the patches.
void DropClassToken(const float* tokens, Index rows, Index patches,
                    float* map) {
  gpu::ForEach({1, 1, rows, patches}, [=] __device__(gpu::Place p) {
    map[p.i] = tokens[p.y * (1 + patches) + 1 + p.x];
  });
}

void PadClassToken(const float* map, Index rows, Index patches, float* tokens) {
  gpu::ForEach({1, 1, rows, 1 + patches}, [=] __device__(gpu::Place p) {
    tokens[p.i] = p.x == 0 ? 0 : map[p.y * patches + p.x - 1];
  });
}

}  // namespace

void TokenMapLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  DropClassToken(bottom[0]->gpu_data(), top[0]->count(0, 2), top[0]->count(2),
                 top[0]->mutable_gpu_data());
}

void TokenMapLayer::Backward_gpu(const Blobs& top,
                                 const std::vector<bool>& propagate_down,
                                 const Blobs& bottom) {
  gpu::ZeroGradients(propagate_down, bottom, 1);
  if (!propagate_down[0]) return;
  PadClassToken(top[0]->gpu_diff(), top[0]->count(0, 2), top[0]->count(2),
                bottom[0]->mutable_gpu_diff());
}

}  // namespace sldnet

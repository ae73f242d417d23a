#include "gpu/for_each.cuh"
#include "sampling.hpp"
#include "transformer/tokens_layer.hpp"

namespace sldnet {
namespace {

void MakeTokens(const float* patches, Shape map, const float* class_token,
                const float* embedding, int grid, float* tokens) {
  const Index pixels = map.h * map.w;
  gpu::ForEach(map.WithSize(1, 1 + pixels), [=] __device__(gpu::Place p) {
    if (p.x == 0) {
      tokens[p.i] = class_token[p.c];
      return;
    }
    const Index pixel = p.x - 1;
    const CubicSample row(pixel / map.w, map.h, grid);
    const CubicSample column(pixel % map.w, map.w, grid);
    float sum = 0;
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) {
        sum += row.weight[i] * column.weight[j] *
               embedding[(row.input[i] * grid + column.input[j]) * map.c + p.c];
      }
    }
    tokens[p.i] = patches[(p.n * map.c + p.c) * pixels + pixel] + sum;
  });
}

void PatchGradient(const float* dy, Shape map, float* dx) {
  // Each row of tokens is one longer than its plane, and starts with the extra.
  gpu::ForEach(map, [=] __device__(gpu::Place p) {
    dx[p.i] = dy[p.i + p.n * map.c + p.c + 1];
  });
}

void AddClassTokenGradient(const float* dy, Shape map, float* gradient) {
  gpu::ForEach(gpu::Row(map.c), [=] __device__(gpu::Place p) {
    for (Index n = 0; n < map.n; ++n) {
      gradient[p.i] += dy[(n * map.c + p.i) * (1 + map.h * map.w)];
    }
  });
}

void AddEmbeddingGradient(const float* dy, Shape map, int grid,
                          float* gradient) {
  gpu::ForEach({1, grid, grid, map.c}, [=] __device__(gpu::Place p) {
    const Index row = p.c, column = p.y, channel = p.x;
    float sum = 0;
    for (Index y = 0; y < map.h; ++y) {
      const float down = CubicSample(y, map.h, grid).Weight(row);
      if (down == 0) continue;
      for (Index x = 0; x < map.w; ++x) {
        const float weight = down * CubicSample(x, map.w, grid).Weight(column);
        for (Index n = 0; n < map.n; ++n) {
          sum += weight * dy[(n * map.c + channel) * (1 + map.h * map.w) + 1 +
                             y * map.w + x];
        }
      }
    }
    gradient[p.i] += sum;
  });
}

}  // namespace

void TokensLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  MakeTokens(bottom[0]->gpu_data(), ShapeOf(*bottom[0]), blobs_[0]->gpu_data(),
             blobs_[1]->gpu_data(), blobs_[1]->shape(0),
             top[0]->mutable_gpu_data());
}

void TokensLayer::Backward_gpu(const Blobs& top,
                               const std::vector<bool>& propagate_down,
                               const Blobs& bottom) {
  const float* dy = top[0]->gpu_diff();
  const Shape map = ShapeOf(*bottom[0]);
  if (param_propagate_down(0)) {
    AddClassTokenGradient(dy, map, blobs_[0]->mutable_gpu_diff());
  }
  if (param_propagate_down(1)) {
    AddEmbeddingGradient(dy, map, blobs_[1]->shape(0),
                         blobs_[1]->mutable_gpu_diff());
  }
  if (propagate_down[0]) PatchGradient(dy, map, bottom[0]->mutable_gpu_diff());
}

}  // namespace sldnet

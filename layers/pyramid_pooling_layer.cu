#include "gpu/for_each.cuh"
#include "pyramid_pooling_layer.hpp"
#include "sampling.hpp"

namespace sldnet {
namespace {

// Each row's part of a cell first, so that no thread adds up a whole map.
void AverageCells(const float* x, Shape input, int bins, float* y) {
  const gpu::Scratch<> scratch(input.WithSize(input.h, bins).count());
  float* by_row = scratch.get();
  gpu::ForEach(input.WithSize(input.h, bins), [=] __device__(gpu::Place p) {
    const Cell cell(p.x, bins, input.w);
    float sum = 0;
    for (int i = cell.begin; i < cell.end; ++i) {
      sum += x[p.i / bins * input.w + i];
    }
    by_row[p.i] = sum / cell.size();
  });
  gpu::ForEach(input.WithSize(bins, bins), [=] __device__(gpu::Place p) {
    const Cell cell(p.y, bins, input.h);
    float sum = 0;
    for (int i = cell.begin; i < cell.end; ++i) {
      sum += by_row[((p.n * input.c + p.c) * input.h + i) * bins + p.x];
    }
    y[p.i] = sum / cell.size();
  });
}

void SpreadCells(const float* dy, int bins, bool add, Shape input, float* dx) {
  gpu::ForEach(input, [=] __device__(gpu::Place p) {
    const float* cells = dy + (p.n * input.c + p.c) * bins * bins;
    float sum = add ? dx[p.i] : 0;
    for (int i = 0; i < bins; ++i) {
      const Cell rows(i, bins, input.h);
      if (!rows.Holds(p.y)) continue;
      for (int j = 0; j < bins; ++j) {
        const Cell columns(j, bins, input.w);
        if (!columns.Holds(p.x)) continue;
        sum += cells[i * bins + j] / rows.size() / columns.size();
      }
    }
    dx[p.i] = sum;
  });
}

}  // namespace

void PyramidPoolingLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  for (Blob* level : top) {
    AverageCells(bottom[0]->gpu_data(), ShapeOf(*bottom[0]), level->width(),
                 level->mutable_gpu_data());
  }
}

void PyramidPoolingLayer::Backward_gpu(const Blobs& top,
                                       const std::vector<bool>& propagate_down,
                                       const Blobs& bottom) {
  if (!propagate_down[0]) return;
  for (std::size_t i = 0; i < top.size(); ++i) {
    SpreadCells(top[i]->gpu_diff(), top[i]->width(), /*add=*/i > 0,
                ShapeOf(*bottom[0]), bottom[0]->mutable_gpu_diff());
  }
}

}  // namespace sldnet

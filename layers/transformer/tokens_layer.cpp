#include "transformer/tokens_layer.hpp"

#include "cpu/onednn.hpp"
#include "sampling.hpp"

namespace sldnet {
namespace {

// The matrix that resizes one axis.
Tensor CubicResize(Index outputs, Index inputs) {
  const Tensor matrix({outputs, inputs, 1, 1}, Type::kFp32);
  float* weights = matrix.data<float>();
  for (Index output = 0; output < outputs; ++output) {
    const CubicSample sample(output, outputs, inputs);
    for (Index i = 0; i < inputs; ++i) *weights++ = sample.Weight(i);
  }
  return matrix;
}

// Applies one matrix to the rows of a channels-last map, and one to its
// columns.
Tensor ApplyToAxes(const Matrix& down, const Matrix& across, const float* map,
                   Index channels) {
  const Shape shape{1, channels, down.rows, across.rows};
  const Tensor rows({down.rows, across.columns * channels, 1, 1}, Type::kFp32);
  Multiply(down, Matrix(map, Type::kFp32, down.columns, rows.shape().c),
           Matrix(rows));
  const Tensor result(shape, Type::kFp32);
  for (Index y = 0; y < shape.h; ++y) {
    Multiply(across,
             Matrix(rows.at(y * rows.shape().c), Type::kFp32, across.columns,
                    channels),
             Matrix(result).Rows(y * shape.w, shape.w));
  }
  return result;
}

}  // namespace

void TokensLayer::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 1);
  const int grid = layer_param_.tokens_param().grid();
  Expect(grid > 0, "needs the 'grid' of its position embedding.");
  AddParameter(0, {bottom[0]->channels()}, 0);
  AddParameter(1, {grid, grid, bottom[0]->channels()}, 0);
}

void TokensLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 1);
  const Shape map = ShapeOf(*bottom[0]);
  Expect(map.c == blobs_[0]->count(), "needs ", blobs_[0]->count(),
         " channels, not ", map.c, ".");
  sldnet::Reshape(top[0], map.WithSize(1, 1 + map.h * map.w));
}

void TokensLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor patches = Data(bottom[0]).Load(Type::kFp32);
  const Shape map = patches.shape(), one{1, map.c, map.h, map.w};
  const std::uint64_t version = blobs_[1]->data()->version();
  if (version != version_ || !(embedding_.shape() == one)) {
    const Index grid = blobs_[1]->shape(0);
    embedding_ = ApplyToAxes(Matrix(CubicResize(map.h, grid)),
                             Matrix(CubicResize(map.w, grid)),
                             blobs_[1]->cpu_data(), map.c);
    version_ = version;
  }
  const Tensor tokens(ShapeOf(*top[0]), Type::kFp32);
  for (Index n = 0; n < map.n; ++n) {
    float* out = std::copy_n(blobs_[0]->cpu_data(), map.c,
                             tokens.data<float>() + n * (map.c + one.count()));
    const float* in = patches.data<float>() + n * one.count();
    std::transform(in, in + one.count(), embedding_.data<float>(), out,
                   std::plus<float>());
  }
  Data(top[0]).Store(tokens);
}

void TokensLayer::Backward_cpu(const Blobs& top,
                               const std::vector<bool>& propagate_down,
                               const Blobs& bottom) {
  const Tensor tokens = Diff(top[0]).Load(Type::kFp32);
  const Shape map = ShapeOf(*bottom[0]);
  const Tensor patches(map, Type::kFp32);
  const Index count = map.count() / map.n, grid = blobs_[1]->shape(0);
  for (Index n = 0; n < map.n; ++n) {
    const float* dy = tokens.data<float>() + n * (map.c + count);
    AddToGradient(0, dy);
    std::copy_n(dy + map.c, count, patches.data<float>() + n * count);
    if (!param_propagate_down(1)) continue;
    AddToGradient(1, ApplyToAxes(Matrix(CubicResize(map.h, grid)).Transposed(),
                                 Matrix(CubicResize(map.w, grid)).Transposed(),
                                 dy + map.c, map.c)
                         .data<float>());
  }
  if (propagate_down[0]) Diff(bottom[0]).Store(patches);
}

SLDNET_REGISTER_LAYER(Tokens);

}  // namespace sldnet

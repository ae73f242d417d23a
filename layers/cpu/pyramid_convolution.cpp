#include "cpu/pyramid_convolution.hpp"

#include "cpu/plain_convolution.hpp"
#include "cpu/resize.hpp"

namespace sldnet {
namespace {

struct Level {
  Tensor bins;
  FilterPart part;
  // Its cells' place among those of all levels.
  Index first_cell, cells;

  Matrix BinsOf(const Tensor& values, Index image) const {
    return Matrix(values).Rows(image * cells, cells);
  }
  // Weights in the layout TapMajor: a row for each tap and output.
  Matrix Weights(const void* values) const {
    return Matrix(values, Type::kFp32,
                  part.dims[0] * part.dims[2] * part.dims[3], part.dims[1]);
  }
};

std::vector<Level> Levels(const Geometry& g,
                          const std::vector<Tensor>& inputs) {
  std::vector<Level> levels;
  Index channel = inputs[0].shape().c, cell = 0;
  for (auto bins = inputs.begin() + 1; bins != inputs.end(); ++bins) {
    const Shape& shape = bins->shape();
    levels.push_back({*bins,
                      {{g.outputs, shape.c, g.y.kernel, g.x.kernel},
                       {g.inputs * g.taps(), g.taps(), g.x.kernel, 1},
                       channel * g.taps()},
                      cell,
                      shape.h * shape.w});
    channel += shape.c;
    cell += shape.h * shape.w;
  }
  return levels;
}

Index CountCells(const std::vector<Level>& levels) {
  return levels.back().first_cell + levels.back().cells;
}

PlainConvolution MapConvolution(const Geometry& whole, const Tensor& map) {
  Geometry part = whole;
  part.inputs = map.shape().c;
  return PlainConvolution(part, whole.inputs);
}

// [position][cell][tap]: the share of each cell in what each tap sees.
Tensor Spread(const Geometry& g, const std::vector<Level>& levels,
              const Shape& map, bool align_corners) {
  const Shape output = g.OutputShape(map);
  const Index columns = CountCells(levels) * g.taps();
  const Tensor spread =
      Tensor::Zeros({1, columns, output.h, output.w}, Type::kFp32);
  for (const Level& level : levels) {
    const Shape& bins = level.bins.shape();
    const auto ys = LinearSamples(map.h, bins.h, align_corners);
    const auto xs = LinearSamples(map.w, bins.w, align_corners);
#pragma omp parallel for
    for (int position = 0; position < output.h * output.w; ++position) {
      float* shares = spread.data<float>() + position * columns +
                      level.first_cell * g.taps();
      for (int tap = 0; tap < g.taps(); ++tap) {
        const int y = g.y.InputOf(position / output.w, tap / g.x.kernel);
        const int x = g.x.InputOf(position % output.w, tap % g.x.kernel);
        if (y < 0 || y >= map.h || x < 0 || x >= map.w) continue;
        for (const int row : {ys[y].low, ys[y].high}) {
          for (const int column : {xs[x].low, xs[x].high}) {
            shares[(row * bins.w + column) * g.taps() + tap] =
                ys[y].Weight(row) * xs[x].Weight(column);
          }
        }
      }
    }
  }
  return spread;
}

// One level's rows of responses[cell][tap][output].
Matrix ResponsesOf(const Geometry& g, const Tensor& responses,
                   const Level& level) {
  return Matrix(responses.at(level.first_cell * g.taps() * g.outputs),
                Type::kFp32, level.cells, g.taps() * g.outputs);
}

}  // namespace

Tensor PyramidConvolution::Forward(const std::vector<Tensor>& inputs,
                                   Filter* filter,
                                   const Epilogue& epilogue) const {
  const Geometry& g = geometry_;
  const Tensor& map = inputs[0];
  const std::vector<Level> levels = Levels(g, inputs);
  const Tensor spread = Spread(g, levels, map.shape(), align_corners_);
  const Tensor responses({spread.shape().c, g.outputs, 1, 1}, Type::kFp32);
  const Index positions = spread.shape().pixels();
  Epilogue with_bins = epilogue;
  with_bins.residual = Tensor(g.OutputShape(map.shape()), Type::kFp32);
  for (Index image = 0; image < map.shape().n; ++image) {
    for (const Level& level : levels) {
      const Matrix weights = level.Weights(
          filter->Packed(level.part, TapMajor(level.part, Type::kFp32)));
      Multiply(level.BinsOf(level.bins, image), weights.Transposed(),
               ResponsesOf(g, responses, level));
    }
    Multiply(Matrix(spread), Matrix(responses),
             Matrix(with_bins.residual).Rows(image * positions, positions));
  }
  return MapConvolution(g, map).Forward(inputs, filter, with_bins);
}

void PyramidConvolution::Backward(const std::vector<Tensor>& inputs,
                                  const Tensor& dy, Filter* filter,
                                  Gradients* gradients) const {
  const Geometry& g = geometry_;
  const Tensor& map = inputs[0];
  MapConvolution(g, map).Backward(inputs, dy, filter, gradients);

  const std::vector<Level> levels = Levels(g, inputs);
  const Tensor spread = Spread(g, levels, map.shape(), align_corners_);
  const Tensor exact_dy = dy.As(Type::kFp32);
  const Index positions = spread.shape().pixels();
  for (std::size_t i = 0; i < levels.size(); ++i) {
    const Level& level = levels[i];
    const Index rows = level.cells * g.taps(), images = map.shape().n;
    const Tensor shares =
        Dense(Matrix(spread).Columns(level.first_cell * g.taps(), rows));
    const Tensor gathered({images * rows, g.outputs, 1, 1}, Type::kFp32);
    for (Index image = 0; image < images; ++image) {
      Multiply(Matrix(shares).Transposed(),
               Matrix(exact_dy).Rows(image * positions, positions),
               Matrix(gathered).Rows(image * rows, rows));
    }
    const Matrix responses(gathered.data(), Type::kFp32, images * level.cells,
                           g.taps() * g.outputs);
    const Layout layout = TapMajor(level.part, Type::kFp32);
    const Tensor& bins_gradient = gradients->inputs[i + 1] =
        Tensor(level.bins.shape(), Type::kFp32);
    Multiply(responses, level.Weights(filter->Packed(level.part, layout)),
             Matrix(bins_gradient));
    if (!gradients->weights) continue;
    const Buffer by_tap = Allocate(layout.get_size());
    Multiply(responses.Transposed(), Matrix(level.bins),
             level.Weights(by_tap.get()));
    level.part.Fill(layout, by_tap.get(), gradients->weights);
  }
}

}  // namespace sldnet

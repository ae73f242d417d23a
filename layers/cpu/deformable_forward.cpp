#include "cpu/deformable_convolution.hpp"
#include "cpu/deformable_sampler.hpp"
#include "cpu/epilogue.hpp"
#include "cpu/plain_convolution.hpp"

namespace sldnet {
namespace {

// Positions in a tile: as many tiles for each thread, in multiples of the rows
// that oneDNN keeps in registers. Each tile reads all the weights, so small
// ones are slow on wide layers.
Index TileSize(Index positions) {
  constexpr Index kRows = 6, kLargest = 240;
  const Index threads = omp_get_max_threads();
  const Index tiles = DivideUp(positions, threads * kLargest) * threads;
  return DivideUp(positions, tiles * kRows) * kRows;
}

// One group's weights, with the taps as one column.
FilterPart GroupFilter(const Geometry& g, Index group) {
  const Index outputs = g.outputs / g.groups, inputs = g.inputs / g.groups;
  const Index row = inputs * g.taps();
  return {{outputs, inputs, g.taps(), 1},
          {row, g.taps(), 1, 1},
          group * outputs * row};
}

// Fills tile[tap][position][channel] for `count` positions from `first` on.
template <typename T>
void SampleTile(const Sampler& s, const T* x, const T* zeros, Index group,
                Index first, Index count, Index tile_size, T* tile) {
  for (Index c0 = 0; c0 < s.group_inputs; c0 += s.run) {
    const Index channel = group * s.group_inputs + c0, run = s.run;
    for (int tap = 0; tap < s.g.taps(); ++tap) {
      const int tap_y = tap / s.g.x.kernel, tap_x = tap % s.g.x.kernel;
      const Index offset_channel = s.OffsetChannel(channel, tap);
      T* out = tile + tap * tile_size * s.group_inputs + c0;
      for (Position at(first, s.output); at.index < first + count;
           at.Advance(s.output), out += s.group_inputs) {
        const BilinearSample sample = s.At(at, tap_y, tap_x, offset_channel);
        const T* in[4];
        float weight[4];
        for (int corner = 0; corner < 4; ++corner) {
          in[corner] =
              s.Corner(x + channel, s.input.c, zeros, at, sample, corner);
          weight[corner] = sample.Weight(corner);
        }
#pragma omp simd
        for (Index c = 0; c < run; ++c) {
          out[c] = Narrow<T>(
              weight[0] * Widen(in[0][c]) + weight[1] * Widen(in[1][c]) +
              weight[2] * Widen(in[2][c]) + weight[3] * Widen(in[3][c]));
        }
      }
    }
  }
}

}  // namespace

Tensor DeformableConvolution::Forward(const std::vector<Tensor>& inputs,
                                      Filter* filter,
                                      const Epilogue& epilogue) const {
  const Geometry& g = geometry_;
  const Tensor& x = inputs[0];
  const Sampler s(g, x, inputs[1]);
  const Index outputs = g.outputs / g.groups, positions = s.output.pixels();

  // A tile is an image with a row for each tap, under a one-column filter.
  const Index tile_size = TileSize(positions);
  const Shape tile_shape{1, s.group_inputs, g.taps(), tile_size};
  const Primitive multiply = [&] {
    const SingleThreaded single;
    const Geometry column{{int(g.taps())}, {}, s.group_inputs, outputs};
    return ForwardConvolution(column, tile_shape, x.type(), {});
  }();
  std::vector<const void*> weights;
  for (Index group = 0; group < g.groups; ++group) {
    weights.push_back(filter->Packed(GroupFilter(g, group),
                                     multiply.layout(DNNL_ARG_WEIGHTS)));
  }

  const Tensor y(s.output.WithChannels(g.outputs), epilogue.type);
  const Tensor residual =
      epilogue.residual ? epilogue.residual.As(y.type()) : Tensor();
  const Tensor zeros =
      Tensor::Zeros({1, std::max(g.inputs, g.outputs), 1, 1}, Type::kFp32);
  const float* bias = epilogue.bias ? epilogue.bias : zeros.data<float>();
  const Index tiles = DivideUp(positions, tile_size);
  // One tile and its sums for each thread.
  std::vector<std::pair<Tensor, Tensor>> scratch(omp_get_max_threads());
  ShareOut(g.groups * tiles, [&](Index job) {
    Tensor& tile = scratch[omp_get_thread_num()].first;
    Tensor& sums = scratch[omp_get_thread_num()].second;
    if (!tile) {
      tile = Tensor::Zeros(tile_shape, x.type());
      sums = Tensor({tile_size, outputs, 1, 1}, Type::kFp32);
    }
    const Index group = job / tiles, first = job % tiles * tile_size;
    const Index count = std::min(tile_size, positions - first);
    WithType(x.type(), [&](auto zero) {
      using T = decltype(zero);
      Vectorised(0, 1, [&, s](Index, Index) {
        SampleTile(s, x.data<T>(), zeros.data<const T>(), group, first, count,
                   tile_size, tile.data<T>());
      });
    });
    multiply.Run({{DNNL_ARG_SRC, tile.data()},
                  {DNNL_ARG_WEIGHTS, weights[group]},
                  {DNNL_ARG_DST, sums.data()}});
    WithType(y.type(), [&](auto zero) {
      using T = decltype(zero);
      const Index start = first * g.outputs + group * outputs;
      Vectorised(0, 1, [&](Index, Index) {
        for (Index row = 0; row < count; ++row) {
          const Index pixel = start + row * g.outputs;
          FinishRow(sums.data<float>() + row * outputs, outputs,
                    bias + group * outputs,
                    residual ? residual.data<T>() + pixel : nullptr,
                    epilogue.relu, y.data<T>() + pixel);
        }
      });
    });
  });
  return y;
}

}  // namespace sldnet

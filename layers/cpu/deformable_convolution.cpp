#include "cpu/deformable_convolution.hpp"

#include <numeric>

#include "cpu/plain_convolution.hpp"

namespace sldnet {
namespace {

// Positions in a tile: a multiple of the rows that oneDNN keeps in registers.
constexpr Index kTile = 48;

// An output position, which steps on without dividing.
struct Position {
  Position(Index index, const Shape& output)
      : index(index),
        image(index / (output.h * output.w)),
        y(index / output.w % output.h),
        x(index % output.w) {}

  void Advance(const Shape& output) {
    ++index;
    if (++x < output.w) return;
    x = 0;
    if (++y < output.h) return;
    y = 0;
    ++image;
  }

  Index index, image;
  int y, x;
};

// Finds where each position and tap samples the input.
struct Sampler {
  Sampler(const Geometry& g, const Tensor& x, const Tensor& offsets)
      : g(g),
        input(x.shape()),
        output(offsets.shape()),
        offsets(offsets.data<float>()),
        group_inputs(g.inputs / g.groups),
        channels_per_offset(g.inputs / (output.c / (2 * g.taps()))),
        run(std::gcd(group_inputs, channels_per_offset)) {}

  // Where a position's offsets keep dy for this channel and tap; dx follows.
  Index OffsetChannel(Index channel, Index tap) const {
    return 2 * (channel / channels_per_offset * g.taps() + tap);
  }

  BilinearSample At(const Position& at, int tap_y, int tap_x,
                    Index offset_channel) const {
    const float* offset = offsets + at.index * output.c + offset_channel;
    return BilinearSample(g.y.InputOf(at.y, tap_y) + offset[0],
                          g.x.InputOf(at.x, tap_x) + offset[1], input.h,
                          input.w);
  }

  // The channels of one corner's pixel in `values`, or else `outside`.
  template <typename T>
  T* Corner(T* values, T* outside, const Position& at,
            const BilinearSample& sample, int corner) const {
    const Index pixel = sample.pixel[corner];
    if (pixel < 0) return outside;
    return values + (at.image * input.h * input.w + pixel) * input.c;
  }

  Geometry g;
  Shape input, output;
  const float* offsets;
  Index group_inputs, channels_per_offset;
  // This many channels in a row share their weight group and their offsets.
  Index run;
};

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
                Index first, Index count, T* tile) {
  for (Index c0 = 0; c0 < s.group_inputs; c0 += s.run) {
    const Index channel = group * s.group_inputs + c0, run = s.run;
    for (int tap = 0; tap < s.g.taps(); ++tap) {
      const int tap_y = tap / s.g.x.kernel, tap_x = tap % s.g.x.kernel;
      const Index offset_channel = s.OffsetChannel(channel, tap);
      T* out = tile + tap * kTile * s.group_inputs + c0;
      for (Position at(first, s.output); at.index < first + count;
           at.Advance(s.output), out += s.group_inputs) {
        const BilinearSample sample = s.At(at, tap_y, tap_x, offset_channel);
        const T* in[4];
        float weight[4];
        for (int corner = 0; corner < 4; ++corner) {
          in[corner] = s.Corner(x + channel, zeros, at, sample, corner);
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

// Stores `count` rows of `width` sums, `stride` apart, with the epilogue done.
template <typename T>
void FinishTile(const float* sums, Index count, Index width, const float* bias,
                const T* residual, bool relu, Index stride, T* y) {
  const float floor = relu ? 0 : -INFINITY;
  for (Index row = 0; row < count; ++row, sums += width) {
    const Index start = row * stride;
    if (residual) {
#pragma omp simd
      for (Index o = 0; o < width; ++o) {
        y[start + o] = Narrow<T>(
            AtLeast(sums[o] + bias[o] + Widen(residual[start + o]), floor));
      }
    } else {
#pragma omp simd
      for (Index o = 0; o < width; ++o) {
        y[start + o] = Narrow<T>(AtLeast(sums[o] + bias[o], floor));
      }
    }
  }
}

// One tap's backward pass over `count` channels from `channel` on. `column`
// comes in as the samples' gradient, and leaves as the samples themselves.
// `spill` takes the gradient of pixels outside the image.
template <typename T>
void ScatterTap(const Sampler& s, const T* x, const T* zeros, int tap,
                Index channel, Index count, T* column, float* dx, float* spill,
                float* offset_gradient) {
  const int tap_y = tap / s.g.x.kernel, tap_x = tap % s.g.x.kernel;
  const Index offset_channel = s.OffsetChannel(channel, tap);
  for (Position at(0, s.output); at.index < s.output.pixels();
       at.Advance(s.output), column += s.group_inputs) {
    const BilinearSample sample = s.At(at, tap_y, tap_x, offset_channel);
    const T* in[4];
    float *out[4], weight[4];
    for (int corner = 0; corner < 4; ++corner) {
      in[corner] = s.Corner(x + channel, zeros, at, sample, corner);
      out[corner] = s.Corner(dx + channel, spill, at, sample, corner);
      weight[corner] = sample.Weight(corner);
    }
    float along_y = 0, along_x = 0;
#pragma omp simd reduction(+ : along_y, along_x)
    for (Index i = 0; i < count; ++i) {
      const float a = Widen(in[0][i]), b = Widen(in[1][i]);
      const float c = Widen(in[2][i]), d = Widen(in[3][i]);
      const float gradient = Widen(column[i]);
      along_y += gradient * sample.SlopeY(a, b, c, d);
      along_x += gradient * sample.SlopeX(a, b, c, d);
      out[0][i] += gradient * weight[0];
      out[1][i] += gradient * weight[1];
      out[2][i] += gradient * weight[2];
      out[3][i] += gradient * weight[3];
      column[i] = Narrow<T>(weight[0] * a + weight[1] * b + weight[2] * c +
                            weight[3] * d);
    }
    offset_gradient[2 * at.index] = along_y;
    offset_gradient[2 * at.index + 1] = along_x;
  }
}

// ScatterTap over all the channels of one group, shared out among the threads.
template <typename T>
void ScatterGroup(const Sampler& s, const T* x, const T* zeros, Index group,
                  int tap, T* columns, float* dx, float* offset_gradient) {
  const Index runs = s.group_inputs / s.run, positions = s.output.pixels();
  const Index shares = DivideUp(omp_get_max_threads(), runs);
  const Index width = DivideUp(DivideUp(s.run, shares), 32) * 32;
  const Index slices_in_run = DivideUp(s.run, width);
  const Index slices = runs * slices_in_run;
  const auto first_channel = [=](Index slice) {
    return slice / slices_in_run * s.run + slice % slices_in_run * width;
  };
  const Tensor partial({slices, 2, positions, 1}, Type::kFp32);
  const Tensor spills = Tensor::Zeros({slices, width, 1, 1}, Type::kFp32);
  float *sums = partial.data<float>(), *spill = spills.data<float>();
  ParallelFor(slices, positions * width, [=](Index begin, Index end) {
    for (Index slice = begin; slice < end; ++slice) {
      const Index c0 = first_channel(slice);
      ScatterTap(s, x, zeros, tap, group * s.group_inputs + c0,
                 std::min(width, s.run - c0 % s.run), columns + c0, dx,
                 spill + slice * width, sums + slice * positions * 2);
    }
  });
  for (Index slice = 0; slice < slices; ++slice) {
    const Index channel = group * s.group_inputs + first_channel(slice);
    float* total = offset_gradient + s.OffsetChannel(channel, tap);
    for (Index p = 0; p < positions; ++p, total += s.output.c, sums += 2) {
      total[0] += sums[0];
      total[1] += sums[1];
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
  const Shape tile_shape{1, s.group_inputs, g.taps(), kTile};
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
  const Index tiles = DivideUp(positions, kTile);
  // One tile and its sums for each thread.
  std::vector<std::pair<Tensor, Tensor>> scratch(omp_get_max_threads());
  ShareOut(g.groups * tiles, [&](Index job) {
    Tensor& tile = scratch[omp_get_thread_num()].first;
    Tensor& sums = scratch[omp_get_thread_num()].second;
    if (!tile) {
      tile = Tensor::Zeros(tile_shape, x.type());
      sums = Tensor({kTile, outputs, 1, 1}, Type::kFp32);
    }
    const Index group = job / tiles, first = job % tiles * kTile;
    const Index count = std::min(kTile, positions - first);
    WithType(x.type(), [&](auto zero) {
      using T = decltype(zero);
      Vectorised(0, 1, [&, s](Index, Index) {
        SampleTile(s, x.data<T>(), zeros.data<const T>(), group, first, count,
                   tile.data<T>());
      });
    });
    multiply.Run({{DNNL_ARG_SRC, tile.data()},
                  {DNNL_ARG_WEIGHTS, weights[group]},
                  {DNNL_ARG_DST, sums.data()}});
    WithType(y.type(), [&](auto zero) {
      using T = decltype(zero);
      const Index start = first * g.outputs + group * outputs;
      Vectorised(0, 1, [&](Index, Index) {
        FinishTile(sums.data<float>(), count, outputs, bias + group * outputs,
                   residual ? residual.data<T>() + start : nullptr,
                   epilogue.relu, g.outputs, y.data<T>() + start);
      });
    });
  });
  return y;
}

void DeformableConvolution::Backward(const std::vector<Tensor>& inputs,
                                     const Tensor& dy, Filter* filter,
                                     Gradients* gradients) const {
  const Geometry& g = geometry_;
  const Tensor& x = inputs[0];
  const Sampler s(g, x, inputs[1]);
  const Index outputs = g.outputs / g.groups;
  const Tensor dx = Tensor::Zeros(s.input, Type::kFp32);
  const Tensor offset_gradient = Tensor::Zeros(s.output, Type::kFp32);
  const Tensor zeros = Tensor::Zeros({1, g.inputs, 1, 1}, x.type());
  const Tensor columns(s.output.WithChannels(s.group_inputs), x.type());
  const Tensor by_tap({g.taps() * outputs, s.group_inputs, 1, 1}, Type::kFp32);

  for (Index group = 0; group < g.groups; ++group) {
    const FilterPart part = GroupFilter(g, group);
    const Matrix weights(filter->Packed(part, TapMajor(part, x.type())),
                         x.type(), g.taps() * outputs, s.group_inputs);
    const Matrix group_dy = Matrix(dy).Columns(group * outputs, outputs);
    for (int tap = 0; tap < g.taps(); ++tap) {
      Multiply(group_dy, weights.Rows(tap * outputs, outputs), Matrix(columns));
      WithType(x.type(), [&](auto zero) {
        using T = decltype(zero);
        ScatterGroup(s, x.data<const T>(), zeros.data<const T>(), group, tap,
                     columns.data<T>(), dx.data<float>(),
                     offset_gradient.data<float>());
      });
      if (!gradients->weights) continue;
      Multiply(group_dy.Transposed(), Matrix(columns),
               Matrix(by_tap).Rows(tap * outputs, outputs));
    }
    if (gradients->weights) {
      part.Fill(TapMajor(part, Type::kFp32), by_tap.data(), gradients->weights);
    }
  }
  gradients->inputs = {dx.As(x.type()), offset_gradient};
}

}  // namespace sldnet

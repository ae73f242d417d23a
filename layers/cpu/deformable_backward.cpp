#include <array>
#include <cstring>

#include "cpu/deformable_convolution.hpp"
#include "cpu/deformable_sampler.hpp"

namespace sldnet {
namespace {

// One job's channels are two vectors of bf16, or four of floats.
constexpr Index kLanes = 32, kWidest = 2 * kLanes;
// Positions whose gradients stay in cache until they are scattered.
constexpr Index kTile = 384;

// Input channels that share their weight group and their offsets.
struct Slice {
  Index first, count;
};

// About equally wide, and as many for each thread.
std::vector<Slice> Slices(const Sampler& s) {
  const Index threads = DivideUp(omp_get_max_threads(), s.input.c / s.run);
  const Index parts = DivideUp(s.run, threads * kWidest) * threads;
  const Index width = DivideUp(DivideUp(s.run, parts), 8) * 8;
  std::vector<Slice> slices;
  for (Index run = 0; run < s.input.c; run += s.run) {
    for (Index c = 0; c < s.run; c += width) {
      slices.push_back({run + c, std::min(width, s.run - c)});
    }
  }
  return slices;
}

// A slice of a tensor's channels, padded with zeros to `width`.
Tensor Padded(const Tensor& whole, Slice slice, Index width) {
  const Tensor part =
      Tensor::Zeros(whole.shape().WithChannels(width), whole.type());
  CopyChannels(whole, slice.first, part, 0, slice.count);
  return part;
}

inline float Total(std::array<float, kLanes> lanes) {
#pragma GCC unroll 5
  for (Index half = kLanes / 2; half > 0; half /= 2) {
    for (Index i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

// The backward pass of `count` positions from `first` on. x and dx have `width`
// channels. columns[position][tap][channel] comes in as the samples' gradient,
// and leaves as the samples themselves.
template <Index width, typename T>
void Scatter(const Sampler& s, Slice slice, const T* x, Index first,
             Index count, T* columns, float* dx, float* offset_gradient) {
  // What pixels outside the image hold, and where their gradient goes.
  const T zeros[width] = {};
  float spill[width] = {};
  const Index offset_channel = s.OffsetChannel(slice.first, 0);
  for (Position at(first, s.output); at.index < first + count;
       at.Advance(s.output)) {
    for (int tap_y = 0, tap = 0; tap_y < s.g.y.kernel; ++tap_y) {
      for (int tap_x = 0; tap_x < s.g.x.kernel; ++tap_x, ++tap) {
        const BilinearSample sample =
            s.At(at, tap_y, tap_x, offset_channel + 2 * tap);
        const T* in[4];
        float *out[4], weight[4];
        for (int corner = 0; corner < 4; ++corner) {
          in[corner] = s.Corner(x, width, zeros, at, sample, corner);
          out[corner] = s.Corner(dx, width, spill, at, sample, corner);
          weight[corner] = sample.Weight(corner);
        }
        // Whole vectors, which may run on into the next tap's column: there x
        // is zero, dx is padding, and the column keeps its value.
        std::array<float, kLanes> along_y{}, along_x{};
        const int channels = slice.count;
#pragma GCC unroll 2
        for (int start = 0; start < width; start += kLanes) {
#pragma omp simd
          for (int lane = 0; lane < kLanes; ++lane) {
            const int i = start + lane;
            const float a = Widen(in[0][i]), b = Widen(in[1][i]);
            const float c = Widen(in[2][i]), d = Widen(in[3][i]);
            const float gradient = Widen(columns[i]);
            along_y[lane] += gradient * sample.SlopeY(a, b, c, d);
            along_x[lane] += gradient * sample.SlopeX(a, b, c, d);
            out[0][i] += gradient * weight[0];
            out[1][i] += gradient * weight[1];
            out[2][i] += gradient * weight[2];
            out[3][i] += gradient * weight[3];
            const float value =
                weight[0] * a + weight[1] * b + weight[2] * c + weight[3] * d;
            columns[i] = Narrow<T>(i < channels ? value : gradient);
          }
        }
        columns += channels;
        *offset_gradient++ = Total(along_y);
        *offset_gradient++ = Total(along_x);
      }
    }
  }
}

// Does one slice's part of dx and of the weights' gradient, unless that is
// null, and returns its part of the offsets' gradient.
Tensor BackwardSlice(const Sampler& s, Slice slice, const Tensor& x,
                     const Matrix& dy, const float* weights, const Tensor& dx,
                     float* weight_gradient) {
  const Geometry& g = s.g;
  const Index positions = dy.rows, outputs = dy.columns;
  const Index row = g.taps() * slice.count,
              group = slice.first / s.group_inputs;
  const FilterPart part{
      {outputs, slice.count, g.taps()},
      {s.group_inputs * g.taps(), g.taps(), 1},
      (group * outputs * s.group_inputs + slice.first % s.group_inputs) *
          g.taps()};
  const auto tap_rows = [&](Type type) {
    return Layout(part.dims, ToDnnl(type), Tag::acb);
  };
  const Tensor filter({outputs, row, 1, 1}, x.type());
  Reorder(part.layout(), weights + part.offset, tap_rows(x.type()),
          filter.data());

  const Index width = slice.count > kLanes ? kWidest : kLanes;
  const Tensor own_x = Padded(x, slice, width);
  const Tensor own_dx = Tensor::Zeros(own_x.shape(), Type::kFp32);
  const Tensor offset_gradient({positions, 2 * g.taps(), 1, 1}, Type::kFp32);
  const Tensor storage({positions * row + width, 1, 1, 1}, x.type());
  const Matrix columns(storage.data(), x.type(), positions, row);
  for (Index first = 0; first < positions; first += kTile) {
    const Index count = std::min(kTile, positions - first);
    Multiply(dy.Rows(first, count), Matrix(filter), columns.Rows(first, count));
    std::memset(storage.at((first + count) * row), 0, width * SizeOf(x.type()));
    WithType(x.type(), [&](auto zero) {
      using T = decltype(zero);
      const T* values = own_x.data<T>();
      T* tile = storage.data<T>() + first * row;
      float* sums = own_dx.data<float>();
      float* slopes = offset_gradient.data<float>() + first * 2 * g.taps();
      Vectorised(0, 1, [=](Index, Index) {
        width == kWidest ? Scatter<kWidest>(s, slice, values, first, count,
                                            tile, sums, slopes)
                         : Scatter<kLanes>(s, slice, values, first, count, tile,
                                           sums, slopes);
      });
    });
  }
  CopyChannels(own_dx.As(dx.type()), 0, dx, slice.first, slice.count);
  if (weight_gradient) {
    const Tensor sums(filter.shape(), Type::kFp32);
    Multiply(dy.Transposed(), columns, Matrix(sums));
    part.Fill(tap_rows(Type::kFp32), sums.data(), weight_gradient);
  }
  return offset_gradient;
}

}  // namespace

void DeformableConvolution::Backward(const std::vector<Tensor>& inputs,
                                     const Tensor& dy, Filter* filter,
                                     Gradients* gradients) const {
  const Geometry& g = geometry_;
  const Tensor& x = inputs[0];
  const Sampler s(g, x, inputs[1]);
  const Index outputs = g.outputs / g.groups;
  const float* weights = filter->Multiplied();
  const Tensor dx(s.input, x.type());
  const std::vector<Slice> slices = Slices(s);
  std::vector<Tensor> parts(slices.size());
  ShareOut(slices.size(), [&](Index i) {
    const Index group = slices[i].first / s.group_inputs;
    parts[i] = BackwardSlice(s, slices[i], x,
                             Matrix(dy).Columns(group * outputs, outputs),
                             weights, dx, gradients->weights);
  });

  const Tensor offset_gradient = Tensor::Zeros(s.output, Type::kFp32);
  const Index row = 2 * g.taps();
  ParallelFor(s.output.pixels(), slices.size() * row,
              [&, row](Index begin, Index end) {
                for (std::size_t i = 0; i < slices.size(); ++i) {
                  float* total = offset_gradient.data<float>() +
                                 s.OffsetChannel(slices[i].first, 0);
                  const float* part = parts[i].data<float>();
                  for (Index p = begin; p < end; ++p) {
#pragma omp simd
                    for (Index k = 0; k < row; ++k)
                      total[p * s.output.c + k] += part[p * row + k];
                  }
                }
              });
  gradients->inputs = {dx, offset_gradient};
}

}  // namespace sldnet

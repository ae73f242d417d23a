#include "cpu/winograd_convolution.hpp"

#include "cpu/epilogue.hpp"
#include "cpu/winograd_transforms.hpp"

namespace sldnet {
namespace {

using namespace winograd;

constexpr int kCells = kPoints * kPoints;

// Tiles along one axis. A dilated convolution is an ordinary one among every
// `dilation`-th pixel, and the input's gradient is one that runs backwards.
struct Axis {
  Axis(const Window& window, Index size, bool backwards)
      : step(backwards ? -window.dilation : window.dilation),
        margin(backwards ? window.pad : -window.pad) {
    const Index span = kOutputs * window.dilation;
    for (Index block = 0; block < size; block += span) {
      const Index end = std::min(size, block + window.dilation);
      for (Index start = block; start < end; ++start) {
        starts.push_back(backwards ? start + span + step : start);
      }
    }
  }

  // From one pixel of a tile to the next; from its first output to its first
  // input.
  Index step, margin;
  std::vector<Index> starts;
};

enum class Side { kRead, kWritten };

// The tiles that cover a convolution's result.
class Tiling {
 public:
  Tiling(const Geometry& g, const Shape& result, bool backwards = false)
      : y_(g.y, result.h, backwards),
        x_(g.x, result.w, backwards),
        count_(result.n * y_.starts.size() * x_.starts.size()) {}

  Index count() const { return count_; }
  // Tiles to transform at once: enough for good products, and few enough to
  // stay in cache.
  Index batch() const { return DivideUp(count_, DivideUp(count_, 256)); }

  // A function from a tile's (y, x) to that pixel's values, or to `outside`.
  auto Pixels(Index tile, Side side, const Tensor& tensor,
              float* outside) const {
    const Index across = x_.starts.size(), down = y_.starts.size();
    const Shape s = tensor.shape();
    const bool read = side == Side::kRead;
    const Index top = y_.starts[tile / across % down] + read * y_.margin;
    const Index left = x_.starts[tile % across] + read * x_.margin;
    float* image =
        tensor.data<float>() + tile / across / down * s.h * s.w * s.c;
    return [=, y_step = y_.step, x_step = x_.step](int i, int j) {
      const Index y = top + i * y_step, x = left + j * x_step;
      const bool inside = y >= 0 && y < s.h && x >= 0 && x < s.w;
      return inside ? image + (y * s.w + x) * s.c : outside;
    };
  }

 private:
  Axis y_, x_;
  Index count_;
};

// A view of one matrix for each cell of a transformed tile.
struct Planes {
  // The spare cache line keeps the planes from sharing cache sets.
  static Index Stride(Index rows, Index columns) {
    return DivideUp(rows * columns, 32) * 32 + 16;
  }
  static Buffer Storage(Index rows, Index columns) {
    return Allocate(kCells * Stride(rows, columns) * sizeof(float));
  }

  Planes(const void* storage, Index rows, Index columns)
      : values(static_cast<float*>(const_cast<void*>(storage))),
        rows(rows),
        columns(columns),
        stride(Stride(rows, columns)) {}

  Matrix operator[](Index cell) const {
    return Matrix(values + cell * stride, Type::kFp32, rows, columns);
  }
  // A function from (y, x) to one row of that cell's matrix.
  auto Row(Index row) const {
    return [start = values + row * columns, stride = stride](int y, int x) {
      return start + (y * kPoints + x) * stride;
    };
  }

  float* values;
  Index rows, columns, stride;
};

// Transforms tiles from `first` on into the rows of `planes`.
template <const auto& table>
void Gather(const Tiling& tiling, Index first, Side side, const Tensor& tensor,
            const Planes& planes) {
  const Tensor zeros = Tensor::Zeros({1, planes.columns, 1, 1}, Type::kFp32);
  ParallelFor(
      planes.rows, kCells * planes.columns, [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
          Transform<table>(
              tiling.Pixels(first + row, side, tensor, zeros.data<float>()),
              planes.Row(row), planes.columns);
        }
      });
}

// Turns the rows of `sums` into y's tiles from `first` on.
void Scatter(const Tiling& tiling, Index first, const Planes& sums,
             const Epilogue& epilogue, const Tensor& y) {
  const Index channels = sums.columns;
  const Tensor zeros = Tensor::Zeros({1, channels, 1, 1}, Type::kFp32);
  const float* bias = epilogue.bias ? epilogue.bias : zeros.data<float>();
  const Shape tile{1, channels, kOutputs, kOutputs};
  const Tensor scratch({omp_get_max_threads(), tile.count(), 1, 1},
                       Type::kFp32);
  ParallelFor(sums.rows, kCells * channels, [&](Index begin, Index end) {
    float* own = scratch.data<float>() + omp_get_thread_num() * tile.count();
    const auto cells = [&](int i, int j) {
      return own + (i * kOutputs + j) * channels;
    };
    const float* residual = epilogue.residual.data<float>();
    for (Index row = begin; row < end; ++row) {
      Transform<kOutput>(sums.Row(row), cells, channels);
      const auto pixels =
          tiling.Pixels(first + row, Side::kWritten, y, nullptr);
      for (int i = 0; i < kOutputs; ++i) {
        for (int j = 0; j < kOutputs; ++j) {
          float* pixel = pixels(i, j);
          if (!pixel) continue;
          FinishRow(cells(i, j), channels, bias,
                    residual ? residual + (pixel - y.data<float>()) : nullptr,
                    epilogue.relu, pixel);
        }
      }
    }
  });
}

// `weights` has a row for each of the forward pass's outputs.
Tensor Convolve(const Geometry& g, const Tensor& x, const Planes& weights,
                const Shape& result, bool backwards, const Epilogue& epilogue) {
  const Tensor y(result, Type::kFp32);
  const Tiling tiling(g, result, backwards);
  const Buffer x_storage = Planes::Storage(tiling.batch(), x.shape().c);
  const Buffer y_storage = Planes::Storage(tiling.batch(), result.c);
  for (Index first = 0; first < tiling.count(); first += tiling.batch()) {
    const Index tiles = std::min(tiling.batch(), tiling.count() - first);
    const Planes values(x_storage.get(), tiles, x.shape().c);
    const Planes sums(y_storage.get(), tiles, result.c);
    Gather<kInput>(tiling, first, Side::kRead, x, values);
    ShareOut(kCells, [&](Index cell) {
      Multiply(values[cell],
               backwards ? weights[cell] : weights[cell].Transposed(),
               sums[cell]);
    });
    Scatter(tiling, first, sums, epilogue, y);
  }
  return y;
}

// A function from a tap's (y, x) to one output's weights, in a TapMajor array.
auto Taps(const Geometry& g, const Buffer& by_tap, Index output) {
  return [start = static_cast<float*>(by_tap.get()) + output * g.inputs,
          stride = g.outputs * g.inputs](int y, int x) {
    return start + (y * kTaps + x) * stride;
  };
}

}  // namespace

bool WinogradConvolution::Suits(const Geometry& g, const Tensor& x) {
  const auto fits = [](const Window& w) {
    return w.kernel == kTaps && w.stride == 1;
  };
  // It has been timed against oneDNN's AVX2 kernels alone.
  if (ActiveIsa() != Isa::kAvx2 || x.type() != Type::kFp32 || !fits(g.y) ||
      !fits(g.x) || g.groups > 1 || g.keeps_ties) {
    return false;
  }
  const Shape y = g.OutputShape(x.shape());
  const Index tiles = Tiling(g, y).count(), pairs = g.inputs * g.outputs;
  // Transforms pay when each tile meets many weights, each weight many tiles,
  // and the tiles are at least half full.
  return std::min(g.inputs, g.outputs) >= 16 && pairs >= 1024 && tiles >= 12 &&
         tiles * pairs >= 1 << 17 &&
         2 * y.pixels() >= tiles * kOutputs * kOutputs;
}

Tensor WinogradConvolution::Forward(const std::vector<Tensor>& inputs,
                                    Filter* filter,
                                    const Epilogue& epilogue) const {
  const Geometry& g = geometry_;
  const Planes weights(TransformedWeights(filter), g.outputs, g.inputs);
  return Convolve(g, inputs[0], weights, g.OutputShape(inputs[0].shape()),
                  false, epilogue);
}

void WinogradConvolution::Backward(const std::vector<Tensor>& inputs,
                                   const Tensor& dy, Filter* filter,
                                   Gradients* gradients) const {
  const Geometry& g = geometry_;
  if (gradients->weights) WeightGradient(inputs[0], dy, gradients->weights);
  if (!gradients->wanted[0]) return;
  const Planes weights(TransformedWeights(filter), g.outputs, g.inputs);
  gradients->inputs[0] = Convolve(g, dy, weights, inputs[0].shape(), true, {});
}

const void* WinogradConvolution::TransformedWeights(Filter* filter) const {
  const Geometry& g = geometry_;
  const Layout layout({kCells, Planes::Stride(g.outputs, g.inputs)},
                      ToDnnl(Type::kFp32), Tag::ab);
  return filter->Derived(part_, layout, [&](const float* weights, void* to) {
    const Layout tap_major = TapMajor(part_, Type::kFp32);
    const Buffer by_tap = Allocate(tap_major.get_size());
    Reorder(part_.layout(), weights, tap_major, by_tap.get());
    const Planes planes(to, g.outputs, g.inputs);
    ParallelFor(g.outputs, kCells * g.inputs, [&](Index begin, Index end) {
      for (Index o = begin; o < end; ++o) {
        Transform<kFilter>(Taps(g, by_tap, o), planes.Row(o), g.inputs);
      }
    });
  });
}

void WinogradConvolution::WeightGradient(const Tensor& x, const Tensor& dy,
                                         float* gradient) const {
  const Geometry& g = geometry_;
  const Tiling tiling(g, dy.shape());
  const Buffer x_storage = Planes::Storage(tiling.batch(), g.inputs);
  const Buffer dy_storage = Planes::Storage(tiling.batch(), g.outputs);
  const Buffer sum_storage = Planes::Storage(g.outputs, g.inputs);
  const Planes sums(sum_storage.get(), g.outputs, g.inputs);
  for (Index first = 0; first < tiling.count(); first += tiling.batch()) {
    const Index tiles = std::min(tiling.batch(), tiling.count() - first);
    const Planes values(x_storage.get(), tiles, g.inputs);
    const Planes slopes(dy_storage.get(), tiles, g.outputs);
    Gather<kInput>(tiling, first, Side::kRead, x, values);
    Gather<kOutputGradient>(tiling, first, Side::kWritten, dy, slopes);
    ShareOut(kCells, [&](Index cell) {
      Multiply(slopes[cell].Transposed(), values[cell], sums[cell], first > 0);
    });
  }
  const Layout tap_major = TapMajor(part_, Type::kFp32);
  const Buffer by_tap = Allocate(tap_major.get_size());
  ParallelFor(g.outputs, kCells * g.inputs, [&](Index begin, Index end) {
    for (Index o = begin; o < end; ++o) {
      Transform<kFilterGradient>(sums.Row(o), Taps(g, by_tap, o), g.inputs);
    }
  });
  part_.Fill(tap_major, by_tap.get(), gradient);
}

}  // namespace sldnet

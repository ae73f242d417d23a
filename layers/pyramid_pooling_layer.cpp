#include "pyramid_pooling_layer.hpp"

#include "sampling.hpp"

namespace sldnet {
namespace {

// Adds up each input row over each column of cells, and then the rows.
template <typename T>
void Average(Shape input, const T* x, const std::vector<Tensor>& levels) {
  const Index channels = input.c;
  Index columns = 0;
  for (const Tensor& level : levels) columns += level.shape().w;
  const Tensor by_row =
      Tensor::Zeros(input.WithSize(input.h, columns), Type::kFp32);
  float* row_sums = by_row.data<float>();
  ParallelFor(
      input.n * input.h, input.w * channels,
      [=, &levels](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
          float* sum = row_sums + row * columns * channels;
          for (const Tensor& level : levels) {
            for (int bin = 0; bin < level.shape().w; ++bin, sum += channels) {
              const Cell cell(bin, level.shape().w, input.w);
              for (int column = cell.begin; column < cell.end; ++column) {
                const T* pixel = x + (row * input.w + column) * channels;
#pragma omp simd
                for (Index c = 0; c < channels; ++c) sum[c] += Widen(pixel[c]);
              }
            }
          }
        }
      });
  for (const Tensor& level : levels) {
    const int bins = level.shape().w;
    float* out = level.data<float>();
    ParallelFor(
        level.shape().pixels(), input.h / bins * channels,
        [=](Index begin, Index end) {
          for (Index i = begin; i < end; ++i) {
            const Cell rows(i / bins % bins, bins, input.h);
            const float share =
                1.f / rows.size() / Cell(i % bins, bins, input.w).size();
            float* mean =
                std::fill_n(out + i * channels, channels, 0.f) - channels;
            for (int y = rows.begin; y < rows.end; ++y) {
              const Index row = i / (bins * bins) * input.h + y;
              const float* sum =
                  row_sums + (row * columns + i % bins) * channels;
#pragma omp simd
              for (Index c = 0; c < channels; ++c) mean[c] += share * sum[c];
            }
          }
        });
    row_sums += bins * channels;
  }
}

// Whether a cell of some level starts or ends at this column.
bool AtCellEdge(const std::vector<Tensor>& levels, int column, int width) {
  for (const Tensor& level : levels) {
    for (int bin = 0; bin < level.shape().w; ++bin) {
      const Cell cell(bin, level.shape().w, width);
      if (cell.begin == column || cell.end == column) return true;
    }
  }
  return false;
}

// Sets `sum` to the gradient of one input pixel.
inline void PixelGradient(const std::vector<Tensor>& levels, const Shape& input,
                          Index row, int column, float* sum) {
  std::fill_n(sum, input.c, 0.f);
  for (const Tensor& level : levels) {
    const int bins = level.shape().w;
    for (int i = 0; i < bins * bins; ++i) {
      const Cell ys(i / bins, bins, input.h), xs(i % bins, bins, input.w);
      if (!ys.Holds(row % input.h) || !xs.Holds(column)) continue;
      const float share = 1.f / ys.size() / xs.size();
      const float* dy =
          level.data<float>() + (row / input.h * bins * bins + i) * input.c;
#pragma omp simd
      for (Index c = 0; c < input.c; ++c) sum[c] += share * dy[c];
    }
  }
}

template <typename T>
void Spread(const std::vector<Tensor>& levels, Shape input, T* dx) {
  std::vector<char> edges(input.w);
  for (int x = 0; x < input.w; ++x) edges[x] = AtCellEdge(levels, x, input.w);
  ParallelFor(input.n * input.h, input.w * input.c,
              [=, &levels, &edges](Index begin, Index end) {
                std::vector<float> gradient(input.c);
                float* sum = gradient.data();
                for (Index row = begin; row < end; ++row) {
                  for (int column = 0; column < input.w; ++column) {
                    if (edges[column])
                      PixelGradient(levels, input, row, column, sum);
                    T* out = dx + (row * input.w + column) * input.c;
#pragma omp simd
                    for (Index c = 0; c < input.c; ++c)
                      out[c] = Narrow<T>(sum[c]);
                  }
                }
              });
}

}  // namespace

void PyramidPoolingLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 1);
  const auto& bins = layer_param_.pyramid_pooling_param().bins();
  Expect(bins.size() == int(top.size()), "has ", top.size(), " tops for ",
         bins.size(), " entries of 'bins'.");
  for (int i = 0; i < bins.size(); ++i) {
    Expect(bins[i] > 0, "needs at least 1 in each entry of 'bins'.");
    sldnet::Reshape(top[i], ShapeOf(*bottom[0]).WithSize(bins[i], bins[i]));
  }
}

void PyramidPoolingLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor x = Data(bottom[0]).Load();
  std::vector<Tensor> levels;
  for (const Blob* level : top)
    levels.emplace_back(ShapeOf(*level), Type::kFp32);
  WithType(x.type(), [&](auto zero) {
    Average(x.shape(), x.data<const decltype(zero)>(), levels);
  });
  for (std::size_t i = 0; i < top.size(); ++i) Data(top[i]).Store(levels[i]);
}

void PyramidPoolingLayer::Backward_cpu(const Blobs& top,
                                       const std::vector<bool>& propagate_down,
                                       const Blobs& bottom) {
  if (!propagate_down[0]) return;
  std::vector<Tensor> levels;
  for (const Blob* level : top) levels.push_back(Diff(level).Load(Type::kFp32));
  const Tensor dx(ShapeOf(*bottom[0]), settings_.precision);
  WithType(dx.type(), [&](auto zero) {
    Spread(levels, dx.shape(), dx.data<decltype(zero)>());
  });
  Diff(bottom[0]).Store(dx);
}

SLDNET_REGISTER_LAYER(PyramidPooling);

}  // namespace sldnet

#include "transformer/attention_layer.hpp"

#include <cmath>
#include <cstring>

#include "cpu/onednn.hpp"

namespace sldnet {
namespace {

// Rows of scores are padded to whole vectors, with keys of zero.
constexpr Index kLanes = 16;
// Queries whose scores stay in cache together.
constexpr Index kMostQueries = 128;

// One head of one sample. Its matrices are dense copies, which oneDNN's fastest
// products need.
class Head {
 public:
  Head(const Shape& output, Index heads, Index index)
      : tokens(output.h * output.w),
        padded(DivideUp(tokens, kLanes) * kLanes),
        width(output.c / heads),
        scale(1 / std::sqrt(float(width))),
        channels_(output.c),
        first_token_(index / heads * tokens),
        first_channel_(index % heads * width) {}

  // `part` is 0 for queries, outputs and their gradients, 1 for keys, 2 for
  // values.
  Tensor Gather(const Tensor& whole, Index part) const {
    const Tensor dense({padded, width, 1, 1}, whole.type());
    const Index bytes = width * SizeOf(whole.type());
    for (Index token = 0; token < tokens; ++token) {
      std::memcpy(dense.at(token * width), Place(whole, part, token), bytes);
    }
    std::memset(dense.at(tokens * width), 0, (padded - tokens) * bytes);
    return dense;
  }

  void Scatter(const Tensor& dense, const Tensor& whole, Index part) const {
    for (Index token = 0; token < tokens; ++token) {
      std::memcpy(Place(whole, part, token), dense.at(token * width),
                  width * SizeOf(whole.type()));
    }
  }

  // Calls visit(first query, queries) on tiles of about equal size.
  template <typename Visit>
  void ForEachTile(Visit visit) const {
    const Index size = DivideUp(tokens, DivideUp(tokens, kMostQueries));
    for (Index first = 0; first < tokens; first += size) {
      visit(first, std::min(size, tokens - first));
    }
  }

  const Index tokens, padded, width;
  const float scale;

 private:
  char* Place(const Tensor& whole, Index part, Index token) const {
    return whole.at((first_token_ + token) * whole.shape().c +
                    part * channels_ + first_channel_);
  }

  const Index channels_, first_token_, first_channel_;
};

// Folds a row into kLanes values with op, and those into one.
template <typename Term, typename Op>
inline float Fold(Index count, float start, Term term, Op op) {
  float lanes[kLanes];
  std::fill_n(lanes, kLanes, start);
  for (Index first = 0; first < count; first += kLanes) {
#pragma omp simd
    for (Index i = 0; i < kLanes; ++i) lanes[i] = op(lanes[i], term(first + i));
  }
#pragma GCC unroll 4
  for (Index half = kLanes / 2; half > 0; half /= 2) {
    for (Index i = 0; i < half; ++i) lanes[i] = op(lanes[i], lanes[i + half]);
  }
  return lanes[0];
}

template <typename T>
void Softmax(const Head& head, Index rows, float* scores, T* weights) {
  const Index tokens = head.tokens, padded = head.padded;
  const float scale = head.scale;
  Vectorised(0, rows, [=](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      float* score = scores + row * padded;
      std::fill(score + tokens, score + padded, -INFINITY);
      const float peak = Fold(
          padded, -INFINITY, [=](Index i) { return score[i]; },
          [](float a, float b) { return AtLeast(a, b); });
      const float share =
          1 / Fold(
                  padded, 0,
                  [=](Index i) {
                    return score[i] = ExpOfNegative((score[i] - peak) * scale);
                  },
                  std::plus<float>());
#pragma omp simd
      for (Index i = 0; i < padded; ++i) {
        weights[row * padded + i] = Narrow<T>(score[i] * share);
      }
    }
  });
}

// From the weights' gradient to that of the unscaled scores.
template <typename T>
void SoftmaxGradient(const Head& head, Index rows, const T* weights,
                     const float* given, T* result) {
  const Index padded = head.padded;
  const float scale = head.scale;
  Vectorised(0, rows, [=](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const T* weight = weights + row * padded;
      const float* dy = given + row * padded;
      const float mean = Fold(
          padded, 0, [=](Index i) { return Widen(weight[i]) * dy[i]; },
          std::plus<float>());
#pragma omp simd
      for (Index i = 0; i < padded; ++i) {
        result[row * padded + i] =
            Narrow<T>(scale * Widen(weight[i]) * (dy[i] - mean));
      }
    }
  });
}

// Computes the attention weights a tile of queries at a time, into the memory
// at place(first query), and calls use(first query, queries) after each.
template <typename Place, typename Use>
void Weigh(const Head& head, const Tensor& queries, const Tensor& keys,
           Place place, Use use) {
  const Tensor key_columns = Dense(Matrix(keys).Transposed());
  const Tensor scores({kMostQueries, head.padded, 1, 1}, Type::kFp32);
  head.ForEachTile([&](Index first, Index rows) {
    Multiply(Matrix(queries).Rows(first, rows), Matrix(key_columns),
             Matrix(scores).Rows(0, rows));
    WithType(keys.type(), [&](auto zero) {
      Softmax(head, rows, scores.data<float>(),
              static_cast<decltype(zero)*>(place(first)));
    });
    use(first, rows);
  });
}

void Attend(const Head& head, const Tensor& x, const Tensor& y) {
  const Tensor values = head.Gather(x, 2), mixed(values.shape(), x.type());
  const Tensor weights({kMostQueries, head.padded, 1, 1}, x.type());
  Weigh(
      head, head.Gather(x, 0), head.Gather(x, 1),
      [&](Index) { return weights.data(); },
      [&](Index first, Index rows) {
        Multiply(Matrix(weights).Rows(0, rows), Matrix(values),
                 Matrix(mixed).Rows(first, rows));
      });
  head.Scatter(mixed, y, 0);
}

// The weights are computed again: kept, they would grow with the square of the
// tokens in every block.
void AttendBackward(const Head& head, const Tensor& x, const Tensor& dy,
                    const Tensor& dx) {
  const Tensor queries = head.Gather(x, 0), keys = head.Gather(x, 1);
  const Tensor values = head.Gather(x, 2), given = head.Gather(dy, 0);
  const Tensor value_columns = Dense(Matrix(values).Transposed());
  const Tensor of_weights({kMostQueries, head.padded, 1, 1}, Type::kFp32);
  const Tensor weights({head.tokens, head.padded, 1, 1}, x.type());
  const Tensor of_scores(weights.shape(), x.type());
  const auto place = [&](Index first) -> void* {
    return weights.at(first * head.padded);
  };
  Weigh(head, queries, keys, place, [&](Index first, Index rows) {
    Multiply(Matrix(given).Rows(first, rows), Matrix(value_columns),
             Matrix(of_weights).Rows(0, rows));
    WithType(x.type(), [&](auto zero) {
      using T = decltype(zero);
      SoftmaxGradient(head, rows, weights.data<T>() + first * head.padded,
                      of_weights.data<float>(),
                      of_scores.data<T>() + first * head.padded);
    });
  });
  const Tensor result(queries.shape(), x.type());
  const auto write = [&](Index part, const Matrix& a, const Tensor& b) {
    Multiply(a, Matrix(b).Rows(0, a.columns), Matrix(result).Rows(0, a.rows));
    head.Scatter(result, dx, part);
  };
  write(0, Matrix(of_scores), keys);
  write(1, Matrix(of_scores).Transposed(), queries);
  write(2, Matrix(weights).Transposed(), given);
}

}  // namespace

void AttentionLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 1);
  const Shape input = ShapeOf(*bottom[0]);
  const Index heads = layer_param_.attention_param().heads();
  Expect(heads > 0 && input.c % (3 * heads) == 0, "cannot cut ", input.c,
         " channels into the queries, keys and values of ", heads, " heads.");
  sldnet::Reshape(top[0], input.WithChannels(input.c / 3));
}

void AttentionLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor x = Data(bottom[0]).Load(settings_.precision);
  const Tensor y(ShapeOf(*top[0]), x.type());
  const Index heads = layer_param_.attention_param().heads();
  ShareOut(y.shape().n * heads,
           [&](Index index) { Attend(Head(y.shape(), heads, index), x, y); });
  Data(top[0]).Store(y);
  Save({x});
}

void AttentionLayer::Backward_cpu(const Blobs& top,
                                  const std::vector<bool>& propagate_down,
                                  const Blobs& bottom) {
  if (!propagate_down[0]) return;
  const Tensor x = Saved()[0];
  const Tensor dy = Diff(top[0]).Load(x.type()), dx(x.shape(), x.type());
  const Index heads = layer_param_.attention_param().heads();
  ShareOut(dy.shape().n * heads, [&](Index index) {
    AttendBackward(Head(dy.shape(), heads, index), x, dy, dx);
  });
  Diff(bottom[0]).Store(dx);
}

SLDNET_REGISTER_LAYER(Attention);

}  // namespace sldnet

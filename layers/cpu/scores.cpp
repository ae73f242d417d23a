#include "cpu/scores.hpp"

#include <array>
#include <numeric>
#include <vector>

#include "cpu/resize.hpp"

namespace sldnet {
namespace {

// Vectors run along the pixels, so that any number of labels fills them.
constexpr int kLanes = 32;
struct alignas(64) Lanes : std::array<float, kLanes> {};
// One Lanes for each label.
using Run = std::vector<Lanes>;

// Walks down kLanes columns of one image's enlarged scores.
class Strip {
 public:
  Strip(const EnlargedScores& scores, Index index)
      : scores_(scores),
        small_(scores.small.shape()),
        image(index / PerImage(scores)),
        left(index % PerImage(scores) * kLanes),
        width(std::min<Index>(kLanes, scores.width - left)),
        upper_(small_.c),
        lower_(small_.c),
        run_(small_.c) {
    for (int lane = 0; lane < kLanes; ++lane) {
      columns_.emplace_back(left + std::min(lane, width - 1), scores.width,
                            small_.w, scores.align_corners);
    }
  }

  static Index PerImage(const EnlargedScores& scores) {
    return DivideUp(scores.width, kLanes);
  }

  LinearSample RowSample(Index y) const {
    return {int(y), int(scores_.height), int(small_.h), scores_.align_corners};
  }

  // The scores in row y, which the caller may overwrite.
  Run& Row(Index y) {
    const LinearSample row = RowSample(y);
    if (row.low == lower_row_ && row.low != upper_row_) {
      upper_.swap(lower_);
      std::swap(upper_row_, lower_row_);
    }
    if (upper_row_ != row.low) Stretch(upper_row_ = row.low, &upper_);
    if (row.fraction == 0) return run_ = upper_;
    if (lower_row_ != row.high) Stretch(lower_row_ = row.high, &lower_);
    const float down = row.fraction;
    for (Index c = 0; c < small_.c; ++c) {
      const float *upper = upper_[c].data(), *lower = lower_[c].data();
      float* out = run_[c].data();
#pragma omp simd
      for (int i = 0; i < kLanes; ++i) {
        out[i] = upper[i] * (1 - down) + lower[i] * down;
      }
    }
    return run_;
  }

  // Where row y starts in an array of `planes` planes for each image.
  Index Start(Index y, Index plane = 0, Index planes = 1) const {
    return ((image * planes + plane) * scores_.height + y) * scores_.width +
           left;
  }

 private:
  void Stretch(Index row, Run* run) const {
    const float* values = scores_.small.data<float>() +
                          (image * small_.h + row) * small_.w * small_.c;
    for (int lane = 0; lane < kLanes; ++lane) {
      const LinearSample x = columns_[lane];
      const float* low = values + x.low * small_.c;
      const float* high = values + x.high * small_.c;
      // Tested, since zero times a masked score of minus infinity is NaN.
      for (Index c = 0; c < small_.c; ++c) {
        (*run)[c][lane] =
            x.fraction == 0 ? low[c]
                            : low[c] * (1 - x.fraction) + high[c] * x.fraction;
      }
    }
  }

  const EnlargedScores& scores_;
  const Shape small_;

 public:
  const Index image, left;
  const int width;

 private:
  std::vector<LinearSample> columns_;
  Run upper_, lower_, run_;
  int upper_row_ = -1, lower_row_ = -1;
};

// For the gradient, summed down to the small rows but still at the full width.
Tensor WideGradient(const EnlargedScores& scores) {
  const Shape& small = scores.small.shape();
  return {small.WithSize(small.h, scores.width), Type::kFp32};
}

// Fills one strip of that, from the enlarged rows' gradients, top to bottom.
class StripGradient {
 public:
  StripGradient(const Strip& strip, const Tensor& wide, Index labels)
      : strip_(strip), wide_(wide), upper_(labels), lower_(labels) {}

  void Add(Index y, const Run& run, const Lanes& counts) {
    const LinearSample row = strip_.RowSample(y);
    FinishRowsAbove(row.low);
    const float down = row.fraction;
    for (std::size_t c = 0; c < run.size(); ++c) {
      float *up = upper_[c].data(), *low = lower_[c].data();
      const float* errors = run[c].data();
#pragma omp simd
      for (int i = 0; i < kLanes; ++i) {
        up[i] += errors[i] * counts[i] * (1 - down);
        low[i] += errors[i] * counts[i] * down;
      }
    }
  }

  void Finish() { FinishRowsAbove(wide_.shape().h); }

 private:
  void FinishRowsAbove(Index row) {
    const Shape& wide = wide_.shape();
    for (; finished_ < row; ++finished_) {
      float* out =
          wide_.data<float>() +
          ((strip_.image * wide.h + finished_) * wide.w + strip_.left) * wide.c;
      for (int i = 0; i < strip_.width; ++i) {
        for (const Lanes& sums : upper_) *out++ = sums[i];
      }
      upper_.swap(lower_);
      std::fill(lower_.begin(), lower_.end(), Lanes{});
    }
  }

  const Strip& strip_;
  const Tensor& wide_;
  // The sums so far for small row `finished_` and the one below it.
  Run upper_, lower_;
  Index finished_ = 0;
};

Index StripCount(const EnlargedScores& scores) {
  return scores.small.shape().n * Strip::PerImage(scores);
}

template <typename Visit>
void ForEachStrip(const EnlargedScores& scores, Visit visit) {
  const Shape& small = scores.small.shape();
  ParallelFor(StripCount(scores), scores.height * small.c * kLanes,
              [&](Index begin, Index end) {
                for (Index index = begin; index < end; ++index) {
                  Strip strip(scores, index);
                  visit(strip, index);
                }
              });
}

// Marks the pixels that are not ignored, and takes their true labels' scores.
inline void PickTrueScores(const Run& run, const float* truth, int width,
                           float ignored, Lanes* counts, Lanes* chosen) {
  for (int i = 0; i < width; ++i) {
    (*counts)[i] = truth[i] != ignored;
    if ((*counts)[i]) (*chosen)[i] = run[int(truth[i])][i];
  }
}

// Turns scores into probabilities. Each score's log-probability is
// score - peak - log(sum).
inline void Softmax(Run* run, Lanes* peaks, Lanes* sums) {
  Lanes peak = run->front(), sum{}, share;
  for (const Lanes& scores : *run) {
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) peak[i] = AtLeast(peak[i], scores[i]);
  }
  for (Lanes& scores : *run) {
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) {
      sum[i] += scores[i] = ExpOfNegative(scores[i] - peak[i]);
    }
  }
  for (int i = 0; i < kLanes; ++i) share[i] = 1 / sum[i];
  for (Lanes& scores : *run) {
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) scores[i] *= share[i];
  }
  *peaks = peak;
  *sums = sum;
}

}  // namespace

void BestLabels(const EnlargedScores& scores, float* labels) {
  ForEachStrip(scores, [&](Strip& strip, Index) {
    for (Index y = 0; y < scores.height; ++y) {
      const Run& run = strip.Row(y);
      Lanes peak = run[0], best{};
      for (std::size_t c = 1; c < run.size(); ++c) {
        const float label = c;
#pragma omp simd
        for (int i = 0; i < kLanes; ++i) {
          // A tie goes to the later label, as in Caffe's ArgMax.
          best[i] = run[c][i] >= peak[i] ? label : best[i];
          peak[i] = AtLeast(peak[i], run[c][i]);
        }
      }
      std::copy_n(best.data(), strip.width, labels + strip.Start(y));
    }
  });
}

void Probabilities(const EnlargedScores& scores, float* probabilities) {
  ForEachStrip(scores, [&](Strip& strip, Index) {
    for (Index y = 0; y < scores.height; ++y) {
      Run& run = strip.Row(y);
      Lanes peak, sum;
      Softmax(&run, &peak, &sum);
      for (std::size_t c = 0; c < run.size(); ++c) {
        std::copy_n(run[c].data(), strip.width,
                    probabilities + strip.Start(y, c, run.size()));
      }
    }
  });
}

double CrossEntropy(const EnlargedScores& scores, const float* labels,
                    float ignored, Tensor* gradient) {
  const Tensor wide = gradient ? WideGradient(scores) : Tensor();
  std::vector<double> losses(StripCount(scores));

  ForEachStrip(scores, [&](Strip& strip, Index index) {
    StripGradient sums(strip, wide, scores.small.shape().c);
    double loss = 0;
    for (Index y = 0; y < scores.height; ++y) {
      Run& run = strip.Row(y);
      const float* truth = labels + strip.Start(y);
      Lanes counts{}, chosen, peak, sum;
      PickTrueScores(run, truth, strip.width, ignored, &counts, &chosen);
      Softmax(&run, &peak, &sum);
      // One logarithm serves the row: a double holds the product of its sums.
      double product = 1;
      for (int i = 0; i < strip.width; ++i) {
        if (!counts[i]) continue;
        product *= sum[i];
        loss += peak[i] - chosen[i];
        run[int(truth[i])][i] -= 1;
      }
      loss += std::log(product);
      if (gradient) sums.Add(y, run, counts);
    }
    if (gradient) sums.Finish();
    losses[index] = loss;
  });

  if (gradient) {
    *gradient =
        ResizeGradient(wide, scores.small.shape(), scores.align_corners);
  }
  return std::accumulate(losses.begin(), losses.end(), 0.);
}

std::vector<LabelSums> SumByLabel(const EnlargedScores& scores,
                                  const float* labels, float ignored) {
  const Shape small = scores.small.shape();
  std::vector<LabelSums> of_strips(StripCount(scores) * small.c);

  ForEachStrip(scores, [&](Strip& strip, Index index) {
    LabelSums* sums = &of_strips[index * small.c];
    Run predicted(small.c);
    for (Index y = 0; y < scores.height; ++y) {
      Run& run = strip.Row(y);
      const float* truth = labels + strip.Start(y);
      Lanes counts{}, chosen, peak, sum;
      PickTrueScores(run, truth, strip.width, ignored, &counts, &chosen);
      Softmax(&run, &peak, &sum);
      for (int i = 0; i < strip.width; ++i) {
        if (!counts[i]) continue;
        LabelSums& own = sums[int(truth[i])];
        own.pixels += 1;
        own.surprise += peak[i] - chosen[i] + std::log(sum[i]);
        own.overlap += run[int(truth[i])][i];
      }
      for (Index c = 0; c < small.c; ++c) {
        float* total = predicted[c].data();
        const float* probabilities = run[c].data();
#pragma omp simd
        for (int i = 0; i < kLanes; ++i) {
          total[i] += probabilities[i] * counts[i];
        }
      }
    }
    for (Index c = 0; c < small.c; ++c) {
      sums[c].predicted =
          std::accumulate(predicted[c].begin(), predicted[c].end(), 0.f);
    }
  });

  std::vector<LabelSums> totals(small.n * small.c);
  for (Index i = 0; i < of_strips.size(); ++i) {
    const Index image = i / small.c / Strip::PerImage(scores);
    totals[image * small.c + i % small.c] += of_strips[i];
  }
  return totals;
}

Tensor SumByLabelGradient(const EnlargedScores& scores, const float* labels,
                          float ignored, const std::vector<LabelSums>& slopes) {
  const Shape small = scores.small.shape();
  const Tensor wide = WideGradient(scores);

  ForEachStrip(scores, [&](Strip& strip, Index) {
    const LabelSums* slope = &slopes[strip.image * small.c];
    StripGradient sums(strip, wide, small.c);
    for (Index y = 0; y < scores.height; ++y) {
      Run& run = strip.Row(y);
      const float* truth = labels + strip.Start(y);
      Lanes counts{}, pull{}, mean{}, peak, sum;
      Softmax(&run, &peak, &sum);
      for (int i = 0; i < strip.width; ++i) {
        counts[i] = truth[i] != ignored;
        if (!counts[i]) continue;
        const int label = truth[i];
        mean[i] = pull[i] = slope[label].Pull(run[label][i]);
      }
      for (Index c = 0; c < small.c; ++c) {
        const float push = slope[c].predicted, *probabilities = run[c].data();
#pragma omp simd
        for (int i = 0; i < kLanes; ++i) mean[i] += probabilities[i] * push;
      }
      for (Index c = 0; c < small.c; ++c) {
        float push = slope[c].predicted, *values = run[c].data();
#pragma omp simd
        for (int i = 0; i < kLanes; ++i) values[i] *= push - mean[i];
      }
      for (int i = 0; i < strip.width; ++i) {
        if (counts[i]) run[int(truth[i])][i] += pull[i];
      }
      sums.Add(y, run, counts);
    }
    sums.Finish();
  });
  return ResizeGradient(wide, small, scores.align_corners);
}

}  // namespace sldnet

// One image at a time: sample it into columns, and let cuBLAS multiply those.
// The image and the weights are first made channels-last, so that neighbouring
// threads read and write neighbouring values.
#include "caffe/util/math_functions.hpp"
#include "gpu/convolution.hpp"
#include "gpu/for_each.cuh"
#include "gpu/maps.hpp"
#include "gpu/multiply.hpp"

namespace sldnet::gpu {
namespace {

// The index arithmetic of one image. Its columns are
// groups x output pixels x taps x a group's channels.
struct Sampler {
  Sampler(const Geometry& g, const ConvolutionInputs& in)
      : down(g.y),
        across(g.x),
        height(in.shape.h),
        width(in.shape.w),
        output_width(g.x.OutputSize(width)),
        groups(g.groups),
        channels(g.inputs),
        per_group(g.inputs / g.groups),
        per_offset_group(g.inputs / in.offset_groups),
        taps(g.taps()),
        pixels(g.y.OutputSize(height) * output_width) {}

  Shape columns() const { return {groups, pixels, taps, per_group}; }
  Index image_size() const { return channels * height * width; }
  Index offset_count() const {
    return channels / per_offset_group * taps * 2 * pixels;
  }

  __device__ Index Column(Index channel, Index pixel, Index tap) const {
    return ((channel / per_group * pixels + pixel) * taps + tap) * per_group +
           channel % per_group;
  }
  // Where dy is. dx is `pixels` further.
  __device__ Index Offset(Index channel, Index pixel, Index tap) const {
    return (channel / per_offset_group * taps + tap) * 2 * pixels + pixel;
  }
  __device__ BilinearSample At(const float* offsets, Index channel, Index pixel,
                               Index tap) const {
    const float* offset = offsets + Offset(channel, pixel, tap);
    return {down.InputOf(pixel / output_width, tap / across.kernel) + offset[0],
            across.InputOf(pixel % output_width, tap % across.kernel) +
                offset[pixels],
            int(height), int(width)};
  }
  __device__ float Corner(const float* image, const BilinearSample& sample,
                          int corner, Index channel) const {
    const Index pixel = sample.pixel[corner];
    return pixel < 0 ? 0 : image[pixel * channels + channel];
  }

  Window down, across;
  Index height, width, output_width;
  Index groups, channels, per_group, per_offset_group, taps, pixels;
};

void SampleColumns(Sampler s, const float* image, const float* offsets,
                   float* columns) {
  ForEach(s.columns(), [=] __device__(Place p) {
    const Index channel = p.n * s.per_group + p.x;
    const BilinearSample sample = s.At(offsets, channel, p.c, p.y);
    float sum = 0;
    for (int corner = 0; corner < 4; ++corner) {
      sum += sample.Weight(corner) * s.Corner(image, sample, corner, channel);
    }
    columns[p.i] = sum;
  });
}

void OffsetGradient(Sampler s, const float* image, const float* offsets,
                    const float* of_columns, float* of_offsets) {
  const Shape each{s.channels / s.per_offset_group, s.taps, 1, s.pixels};
  ForEach(each, [=] __device__(Place p) {
    const Index first = p.n * s.per_offset_group, tap = p.c, pixel = p.x;
    const BilinearSample sample = s.At(offsets, first, pixel, tap);
    float dy = 0, dx = 0;
    for (Index c = first; c < first + s.per_offset_group; ++c) {
      float v[4];
      for (int i = 0; i < 4; ++i) v[i] = s.Corner(image, sample, i, c);
      const float given = of_columns[s.Column(c, pixel, tap)];
      dy += given * sample.SlopeY(v[0], v[1], v[2], v[3]);
      dx += given * sample.SlopeX(v[0], v[1], v[2], v[3]);
    }
    of_offsets[s.Offset(first, pixel, tap)] = dy;
    of_offsets[s.Offset(first, pixel, tap) + s.pixels] = dx;
  });
}

// Raises *peak to the largest magnitude, or to NaN. The bits of floats without
// a sign are in the same order as the floats, with NaN on top.
void FindPeak(const float* values, Index count, unsigned* peak) {
  constexpr Index kLanes = 1 << 16;
  ForEach(Row(std::min(count, kLanes)), [=] __device__(Place p) {
    unsigned most = 0;
    for (Index i = p.i; i < count; i += kLanes) {
      const unsigned bits = __float_as_uint(fabsf(values[i]));
      most = bits > most ? bits : most;
    }
    atomicMax(peak, most);
  });
}

// Threads add to a pixel in any order, and only sums of integers do not depend
// on that. So terms are counted in units of the largest one / 2^31: finer than
// a float holds that term, and a blob is too small for a sum to overflow.
void ImageGradient(Sampler s, const float* offsets, const float* of_columns,
                   float* of_image) {
  constexpr float kUnits = 2147483648.f;
  const Scratch<unsigned> largest(1);
  const Scratch<unsigned long long> totals(s.image_size());
  const unsigned* peak = largest.get();
  unsigned long long* sums = totals.Zeroed();
  FindPeak(of_columns, s.columns().count(), largest.Zeroed());
  ForEach(s.columns(), [=] __device__(Place p) {
    const float share = of_columns[p.i] / __uint_as_float(*peak);
    if (!(fabsf(share) <= 1)) return;  // The peak is zero, or not finite.
    const Index channel = p.n * s.per_group + p.x;
    const BilinearSample sample = s.At(offsets, channel, p.c, p.y);
    for (int corner = 0; corner < 4; ++corner) {
      if (sample.pixel[corner] < 0) continue;
      const long long term = llrintf(share * sample.Weight(corner) * kUnits);
      atomicAdd(sums + sample.pixel[corner] * s.channels + channel,
                static_cast<unsigned long long>(term));
    }
  });
  ForEach({1, s.channels, 1, s.height * s.width}, [=] __device__(Place p) {
    const auto sum = static_cast<long long>(sums[p.x * s.channels + p.c]);
    of_image[p.i] = sum / kUnits * __uint_as_float(*peak);
  });
}

class DeformableConvolution : public Convolution {
 public:
  DeformableConvolution(const Geometry& geometry, Math math)
      : g_(geometry),
        math_(math),
        outputs_(g_.outputs / g_.groups),
        inner_(g_.inputs / g_.groups * g_.taps()) {}

  void Forward(const ConvolutionInputs& in, float* y) override {
    const Sampler s(g_, in);
    const Scratch<> weights(g_.outputs * inner_);
    const Scratch<> image(s.image_size()), columns(s.columns().count());
    Transpose(in.weights, g_.outputs, s.per_group, s.taps, weights.get());
    for (Index n = 0; n < in.shape.n; ++n) {
      Transpose(in.data + n * s.image_size(), 1, s.channels, s.height * s.width,
                image.get());
      SampleColumns(s, image.get(), in.offsets + n * s.offset_count(),
                    columns.get());
      Multiply(math_, s.groups, {weights.get(), outputs_, inner_},
               Matrices{columns.get(), s.pixels, inner_}.T(),
               y + n * g_.outputs * s.pixels);
    }
  }

  void Backward(const ConvolutionInputs& in, const float* gradient,
                const ConvolutionGradients& out) override {
    const Sampler s(g_, in);
    const Index weight_count = g_.outputs * inner_;
    const Scratch<> weights(weight_count), of_weights(weight_count);
    const Scratch<> image(s.image_size()), columns(s.columns().count());
    Transpose(in.weights, g_.outputs, s.per_group, s.taps, weights.get());
    for (Index n = 0; n < in.shape.n; ++n) {
      const float* offsets = in.offsets + n * s.offset_count();
      const Matrices dy{gradient + n * g_.outputs * s.pixels, outputs_,
                        s.pixels};
      Transpose(in.data + n * s.image_size(), 1, s.channels, s.height * s.width,
                image.get());
      if (out.weights) {
        SampleColumns(s, image.get(), offsets, columns.get());
        Multiply(math_, s.groups, dy, {columns.get(), s.pixels, inner_},
                 of_weights.get(), 1, /*keep=*/n > 0);
      }
      if (!out.data && !out.offsets) continue;
      // From here on, the columns hold their gradient.
      Multiply(math_, s.groups, dy.T(), {weights.get(), outputs_, inner_},
               columns.get());
      if (out.offsets) {
        OffsetGradient(s, image.get(), offsets, columns.get(),
                       out.offsets + n * s.offset_count());
      }
      if (out.data) {
        ImageGradient(s, offsets, columns.get(), out.data + n * s.image_size());
      }
    }
    if (!out.weights) return;
    float* in_caffe_order = weights.get();
    Transpose(of_weights.get(), g_.outputs, s.taps, s.per_group,
              in_caffe_order);
    caffe::caffe_gpu_axpy<float>(weight_count, 1, in_caffe_order, out.weights);
  }

 private:
  const Geometry g_;
  const Math math_;
  // The rows and columns of one group's weights.
  const Index outputs_, inner_;
};

}  // namespace

std::unique_ptr<Convolution> NewDeformableConvolution(const Geometry& geometry,
                                                      Math math) {
  return std::make_unique<DeformableConvolution>(geometry, math);
}

}  // namespace sldnet::gpu

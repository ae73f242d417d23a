// Where a deformable convolution reads its input.
#ifndef SLDNET_CPU_DEFORMABLE_SAMPLER_HPP_
#define SLDNET_CPU_DEFORMABLE_SAMPLER_HPP_

#include <numeric>

#include "cpu/convolution_kernel.hpp"

namespace sldnet {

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

  // One corner's pixel in `values`, which has `stride` values for each pixel of
  // the input, or else `outside`.
  template <typename T>
  T* Corner(T* values, Index stride, T* outside, const Position& at,
            const BilinearSample& sample, int corner) const {
    const Index pixel = sample.pixel[corner];
    if (pixel < 0) return outside;
    return values + (at.image * input.h * input.w + pixel) * stride;
  }

  Geometry g;
  Shape input, output;
  const float* offsets;
  Index group_inputs, channels_per_offset;
  // This many channels in a row share their weight group and their offsets.
  Index run;
};

}  // namespace sldnet

#endif  // SLDNET_CPU_DEFORMABLE_SAMPLER_HPP_

// The sampling arithmetic of convolution, deformable convolution and resizing.
// The CPU and the CUDA kernels share it.
#ifndef SLDNET_SAMPLING_HPP_
#define SLDNET_SAMPLING_HPP_

#include <cmath>

#ifdef __CUDACC__
#define SLDNET_ANY_DEVICE __host__ __device__ inline
#else
#define SLDNET_ANY_DEVICE inline
#endif

namespace sldnet {

// A sliding window along one axis.
struct Window {
  int kernel = 1, stride = 1, pad = 0, dilation = 1;

  SLDNET_ANY_DEVICE int extent() const { return dilation * (kernel - 1) + 1; }
  SLDNET_ANY_DEVICE int OutputSize(int input_size) const {
    return (input_size + 2 * pad - extent()) / stride + 1;
  }
  SLDNET_ANY_DEVICE int InputOf(int output, int tap) const {
    return output * stride - pad + tap * dilation;
  }
};

// The four pixels around a point: top left, top right, bottom left, bottom
// right. Those outside the image have index -1 and count as zero.
struct BilinearSample {
  int pixel[4] = {-1, -1, -1, -1};
  float down = 0, right = 0;

  SLDNET_ANY_DEVICE BilinearSample(float y, float x, int height, int width) {
    // Tested before the cast to int, which NaN and huge values do not survive.
    if (!(y >= -1 && y < height && x >= -1 && x < width)) return;
    // floor() gives a whole-pixel position the slope on its right, so offsets
    // that start at zero still get a gradient.
    const int top = static_cast<int>(floorf(y));
    const int left = static_cast<int>(floorf(x));
    down = y - top;
    right = x - left;
    for (int corner = 0; corner < 4; ++corner) {
      const int row = top + corner / 2, column = left + corner % 2;
      if (row >= 0 && row < height && column >= 0 && column < width) {
        pixel[corner] = row * width + column;
      }
    }
  }

  SLDNET_ANY_DEVICE float Weight(int corner) const {
    return (corner / 2 ? down : 1 - down) * (corner % 2 ? right : 1 - right);
  }
  // The blend's slopes, given the four pixels' values.
  SLDNET_ANY_DEVICE float SlopeY(float a, float b, float c, float d) const {
    return (c - a) * (1 - right) + (d - b) * right;
  }
  SLDNET_ANY_DEVICE float SlopeX(float a, float b, float c, float d) const {
    return (b - a) * (1 - down) + (d - c) * down;
  }
};

// Where one output row or column of a resize reads: between two inputs.
struct LinearSample {
  int low, high;
  float fraction;

  SLDNET_ANY_DEVICE LinearSample(int output, int output_size, int input_size,
                                 bool align_corners) {
    double position = 0;
    if (!align_corners) {
      position = fmax(0., (output + 0.5) * input_size / output_size - 0.5);
    } else if (output_size > 1) {
      position = output * (input_size - 1.) / (output_size - 1);
    }
    low = static_cast<int>(position);
    high = low + 1 < input_size ? low + 1 : low;
    fraction = high > low ? static_cast<float>(position - low) : 0;
  }

  SLDNET_ANY_DEVICE int nearest() const { return fraction < 0.5f ? low : high; }
  SLDNET_ANY_DEVICE float Weight(int input) const {
    return input == low ? 1 - fraction : input == high ? fraction : 0;
  }
};

// Where one output row or column of a bicubic resize reads. The kernel is Keys'
// with a = -0.75, as in PyTorch and OpenCV, and the border continues outside.
struct CubicSample {
  int input[4];
  float weight[4];

  SLDNET_ANY_DEVICE CubicSample(int output, int output_size, int input_size) {
    constexpr float a = -0.75f;
    const double position = (output + 0.5) * input_size / output_size - 0.5;
    for (int i = 0, at = static_cast<int>(floor(position)) - 1; i < 4;
         ++i, ++at) {
      const float d = fabs(position - at);
      input[i] = at < 0 ? 0 : at < input_size ? at : input_size - 1;
      weight[i] = d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1
                         : a * (((d - 5) * d + 8) * d - 4);
    }
  }

  SLDNET_ANY_DEVICE float Weight(int at) const {
    float sum = 0;
    for (int i = 0; i < 4; ++i) sum += input[i] == at ? weight[i] : 0;
    return sum;
  }
};

// One of `bins` cells that cover an axis; neighbours may share a pixel.
struct Cell {
  int begin, end;

  SLDNET_ANY_DEVICE Cell(int bin, int bins, int size)
      : begin(static_cast<int>(1LL * bin * size / bins)),
        end(static_cast<int>(((bin + 1LL) * size + bins - 1) / bins)) {}

  SLDNET_ANY_DEVICE int size() const { return end - begin; }
  SLDNET_ANY_DEVICE bool Holds(int i) const { return i >= begin && i < end; }
};

}  // namespace sldnet

#endif  // SLDNET_SAMPLING_HPP_

#include "data/picture.hpp"

#include <stb_image.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace sldnet {
namespace {

// For each position along one axis, the `count` inputs that it blends.
struct Taps {
  int count;
  std::vector<int> first;
  std::vector<float> weights;
};

// An output is the mean of the input under a box. One that is a pixel wide, as
// when enlarging, makes this linear interpolation.
Taps BoxTaps(int inputs, int outputs) {
  const double step = double(inputs) / outputs, box = std::max(step, 1.0);
  Taps taps{std::min(int(std::ceil(box)) + 1, inputs)};
  for (int i = 0; i < outputs; ++i) {
    const double low = std::max((i + 0.5) * step - box / 2, 0.0);
    const double high = std::min<double>((i + 0.5) * step + box / 2, inputs);
    const int first = std::min(int(low), inputs - taps.count);
    taps.first.push_back(first);
    for (int j = first; j < first + taps.count; ++j) {
      const double overlap = std::min(high, j + 1.0) - std::max<double>(low, j);
      taps.weights.push_back(std::max(overlap, 0.0) / (high - low));
    }
  }
  return taps;
}

}  // namespace

Picture Decode(const std::string& file, int channels) {
  Picture picture;
  picture.bytes = {
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                            file.size(), &picture.size.width,
                            &picture.size.height, nullptr, channels),
      stbi_image_free};
  return picture;
}

void Scale(const Picture& photo, Size size, std::vector<Colour>* scaled) {
  const Taps down = BoxTaps(photo.size.height, size.height);
  const Taps across = BoxTaps(photo.size.width, size.width);
  const std::size_t row_length = photo.size.width * 3;
  std::vector<float> row(row_length + 1);  // The last pixel's spare lane.
  scaled->resize(size.area());
  Colour* out = scaled->data();
  for (int y = 0; y < size.height; ++y) {
    std::fill(row.begin(), row.end(), 0.f);
    for (int tap = 0; tap < down.count; ++tap) {
      const float weight = down.weights[y * down.count + tap];
      const std::uint8_t* in = &photo.bytes[(down.first[y] + tap) * row_length];
      float* __restrict sums = row.data();
      for (std::size_t i = 0; i < row_length; ++i) sums[i] += weight * in[i];
    }
    for (int x = 0; x < size.width; ++x) {
      Colour sum{};
      for (int tap = 0; tap < across.count; ++tap) {
        Colour pixel;
        std::memcpy(&pixel, &row[(across.first[x] + tap) * 3], sizeof pixel);
        sum += across.weights[x * across.count + tap] * pixel;
      }
      *out++ = sum;
    }
  }
}

}  // namespace sldnet

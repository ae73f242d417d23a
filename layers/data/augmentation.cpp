#include "data/augmentation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace sldnet {
namespace {

// Where a picture lies in the frame.
class Placement {
 public:
  Placement(Size picture, const Augmentation& change,
            const caffe::ModelParameter& model)
      : frame_{int(model.height()), int(model.width())},
        flip_(change.mirror ? -1 : 1),
        cos_(std::cos(change.radians)),
        sin_(std::sin(change.radians)) {
    const double scale =
        change.zoom * std::min(double(frame_.height) / picture.height,
                               double(frame_.width) / picture.width);
    scaled_.height = std::max(1L, std::lround(picture.height * scale));
    scaled_.width = std::max(1L, std::lround(picture.width * scale));
    centre_y_ = Centre(frame_.height, scaled_.height, change.down);
    centre_x_ = Centre(frame_.width, scaled_.width, change.right);
  }

  Size frame() const { return frame_; }
  Size scaled() const { return scaled_; }

  // Calls visit(index, y, x) for each pixel of the frame that the scaled
  // picture covers. (y, x) is its centre there; pixel i spans [i, i + 1).
  template <typename Visit>
  void ForEachPixel(const Visit& visit) const {
    const float height = scaled_.height, width = scaled_.width;
    std::size_t index = 0;
    for (int row = 0; row < frame_.height; ++row) {
      const float v = row + 0.5f - centre_y_;
      for (int column = 0; column < frame_.width; ++column, ++index) {
        const float u = column + 0.5f - centre_x_;
        const float y = cos_ * v - sin_ * u + height / 2;
        const float x = flip_ * (cos_ * u + sin_ * v) + width / 2;
        if (y >= 0 && y < height && x >= 0 && x < width) visit(index, y, x);
      }
    }
  }

 private:
  // The edge lands on a whole pixel, so only a rotation blurs the picture.
  static float Centre(int frame, int picture, double shift) {
    return std::floor((frame - picture) / 2.0 + shift * frame) + picture / 2.0;
  }

  Size frame_, scaled_;
  float flip_, cos_, sin_, centre_y_, centre_x_;
};

Colour Bilinear(const Colour* pixels, Size size, float y, float x) {
  y = std::max(y - 0.5f, 0.f);
  x = std::max(x - 0.5f, 0.f);
  const int row = y, left = x, right = std::min(left + 1, size.width - 1);
  const Colour* above = pixels + std::size_t(row) * size.width;
  const Colour* below = row + 1 < size.height ? above + size.width : above;
  const Colour top = above[left] + (x - left) * (above[right] - above[left]);
  const Colour bottom = below[left] + (x - left) * (below[right] - below[left]);
  return top + (y - row) * (bottom - top);
}

float Grey(Colour colour) {
  return 0.299f * colour[0] + 0.587f * colour[1] + 0.114f * colour[2];
}

void Jitter(const Augmentation& change, std::vector<Colour>* pixels) {
  if (change.brightness == 1 && change.contrast == 1 &&
      change.saturation == 1) {
    return;
  }
  const float mean =
      Grey(std::accumulate(pixels->begin(), pixels->end(), Colour{})) /
      pixels->size();
  const float gain = change.brightness * change.contrast;
  const float of_colour = gain * change.saturation, of_grey = gain - of_colour;
  const float offset = (change.brightness - gain) * mean;
  const Colour black{}, white = black + 255;
  for (Colour& pixel : *pixels) {
    Colour changed = of_colour * pixel + (of_grey * Grey(pixel) + offset);
    changed = changed > black ? changed : black;
    pixel = changed < white ? changed : white;
  }
}

void PaintBackground(const Picture& mask, Colour colour, Size size,
                     Colour* pixels) {
  for (int y = 0; y < size.height; ++y) {
    const std::size_t row = (y + 0.5) * mask.size.height / size.height;
    for (int x = 0; x < size.width; ++x, ++pixels) {
      const std::size_t column = (x + 0.5) * mask.size.width / size.width;
      if (mask.bytes[row * mask.size.width + column] == 0) *pixels = colour;
    }
  }
}

}  // namespace

// Every draw is made whatever the limits, so that one setting moves no other.
Augmentation::Augmentation(const caffe::PairDataParameter& limits,
                           KeyedRandom random)
    : mirror(random.Next() % 2 && limits.mirror()),
      zoom(std::exp(random.Between(std::log(limits.min_zoom()),
                                   std::log(limits.max_zoom())))),
      radians(random.Within(limits.max_rotation_degrees()) * M_PI / 180),
      down(random.Within(limits.max_shift())),
      right(random.Within(limits.max_shift())),
      brightness(1 + random.Within(limits.colour_jitter())),
      contrast(1 + random.Within(limits.colour_jitter())),
      saturation(1 + random.Within(limits.colour_jitter())),
      plain_background(random.Between(0, 1) <
                       limits.plain_background_chance()) {
  const double grey = random.Between(170, 245);
  for (int c = 0; c < 3; ++c) background[c] = grey + random.Within(10);
  if (random.Between(0, 1) >= limits.reframe_chance()) return;
  zoom = std::exp(random.Between(std::log(0.5), std::log(2.3)));
  // Any part of a large figure, and any place for a small one.
  down = random.Within(std::abs(zoom - 1) / 2);
}

void DrawPhoto(const Picture& photo, const Picture& mask,
               const Augmentation& change, const caffe::ModelParameter& model,
               std::vector<Colour>* scratch, float* planes) {
  const Placement placement(photo.size, change, model);
  const Size size = placement.scaled();
  Scale(photo, size, scratch);
  Jitter(change, scratch);
  if (change.plain_background)
    PaintBackground(mask, change.background, size, scratch->data());

  const std::size_t area = placement.frame().area();
  const bool reversed = model.channel_order() == caffe::ModelParameter::BGR;
  Colour mean{}, scale{};
  std::array<float*, 3> plane;
  for (int c = 0; c < 3; ++c) {
    const int channel = reversed ? 2 - c : c;
    mean[c] = model.mean().empty() ? 0 : model.mean(channel);
    scale[c] = model.scale().empty() ? 1 : model.scale(channel);
    plane[c] = planes + channel * area;
  }
  std::fill_n(planes, 3 * area, 0.f);
  const Colour* pixels = scratch->data();
  placement.ForEachPixel([=](std::size_t index, float y, float x) {
    const Colour value = (Bilinear(pixels, size, y, x) - mean) * scale;
    for (int c = 0; c < 3; ++c) plane[c][index] = value[c];
  });
}

void DrawMask(const Picture& mask, const Augmentation& change,
              const caffe::ModelParameter& model,
              const caffe::PairsHeader& header, float* plane) {
  std::array<float, kIgnoreLabel + 1> label;
  std::iota(label.begin(), label.end(), 0.f);
  if (change.mirror) {
    std::copy(header.mirrored_label().begin(), header.mirrored_label().end(),
              label.begin());
  }
  const Placement placement(mask.size, change, model);
  const Size size = mask.size;
  const double y_step = double(size.height) / placement.scaled().height;
  const double x_step = double(size.width) / placement.scaled().width;
  std::fill_n(plane, placement.frame().area(), kIgnoreLabel);
  placement.ForEachPixel([&](std::size_t index, float y, float x) {
    const std::size_t row = int(y * y_step), column = int(x * x_step);
    plane[index] = label[mask.bytes[row * size.width + column]];
  });
}

}  // namespace sldnet

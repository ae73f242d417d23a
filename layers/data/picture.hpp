#ifndef SLDNET_DATA_PICTURE_HPP_
#define SLDNET_DATA_PICTURE_HPP_

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace sldnet {

constexpr int kIgnoreLabel = 255;

struct Size {
  int height = 0, width = 0;
  std::size_t area() const { return std::size_t(height) * width; }
  bool operator==(const Size& other) const {
    return height == other.height && width == other.width;
  }
};

// Bytes in rows, with the channels of a pixel side by side.
struct Picture {
  Size size;
  std::unique_ptr<std::uint8_t[], void (*)(void*)> bytes{nullptr, std::free};
};

// Decodes a JPEG or PNG. The result has no bytes if that fails.
Picture Decode(const std::string& file, int channels);

// Red, green, blue and a spare lane, so that a pixel is one register.
using Colour = float __attribute__((vector_size(16)));

// Scales an RGB picture: by area when shrinking, which does not alias, and
// bilinearly when enlarging.
void Scale(const Picture& photo, Size size, std::vector<Colour>* scaled);

}  // namespace sldnet

#endif  // SLDNET_DATA_PICTURE_HPP_

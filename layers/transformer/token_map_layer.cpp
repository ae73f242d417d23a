#include "transformer/token_map_layer.hpp"

namespace sldnet {

void TokenMapLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 2);
  Expect(bottom[0]->count(2) == 1 + bottom[1]->count(2), "has ",
         bottom[0]->count(2), " tokens for a class token and a map of ",
         bottom[1]->height(), " x ", bottom[1]->width(), ".");
  sldnet::Reshape(
      top[0],
      ShapeOf(*bottom[0]).WithSize(bottom[1]->height(), bottom[1]->width()));
}

void TokenMapLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor tokens = Data(bottom[0]).Load();
  const Tensor map(ShapeOf(*top[0]), tokens.type());
  const Index channels = map.shape().c, count = top[0]->count(1);
  for (Index n = 0; n < map.shape().n; ++n) {
    const Index first = n * (channels + count) + channels;
    std::copy(tokens.at(first), tokens.at(first + count), map.at(n * count));
  }
  Data(top[0]).Store(map);
}

void TokenMapLayer::Backward_cpu(const Blobs& top,
                                 const std::vector<bool>& propagate_down,
                                 const Blobs& bottom) {
  ZeroGradients(propagate_down, bottom, 1);
  if (!propagate_down[0]) return;
  const Tensor map = Diff(top[0]).Load();
  const Tensor tokens = Tensor::Zeros(ShapeOf(*bottom[0]), map.type());
  const Index channels = map.shape().c, count = top[0]->count(1);
  for (Index n = 0; n < map.shape().n; ++n) {
    std::copy(map.at(n * count), map.at((n + 1) * count),
              tokens.at(n * (channels + count) + channels));
  }
  Diff(bottom[0]).Store(tokens);
}

SLDNET_REGISTER_LAYER(TokenMap);

}  // namespace sldnet

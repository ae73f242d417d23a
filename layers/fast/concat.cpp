#include "fast/concat.hpp"

#include <cstring>

namespace sldnet {
namespace {

void CopyChannels(const Tensor& from, Index from_channel, const Tensor& to,
                  Index to_channel, Index channels) {
  const Index size = SizeOf(to.type());
  const Index from_row = from.shape().c * size, to_row = to.shape().c * size;
  const char* source = from.at(from_channel);
  char* target = to.at(to_channel);
  ParallelFor(to.shape().pixels(), channels, [=](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) {
      std::memcpy(target + p * to_row, source + p * from_row, channels * size);
    }
  });
}

}  // namespace

void FastConcat::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor joined(ShapeOf(*top[0]), settings_.output_type);
  Index channel = 0;
  for (const Blob* part : bottom) {
    CopyChannels(Data(part).Load(joined.type()), 0, joined, channel,
                 part->shape(1));
    channel += part->shape(1);
  }
  Data(top[0]).Store(joined);
}

void FastConcat::Backward_cpu(const Blobs& top,
                              const std::vector<bool>& propagate_down,
                              const Blobs& bottom) {
  const Tensor joined = Diff(top[0]).Load();
  Index channel = 0;
  for (std::size_t i = 0; i < bottom.size(); channel += bottom[i++]->shape(1)) {
    if (!propagate_down[i]) continue;
    const Tensor part(ShapeOf(*bottom[i]), joined.type());
    CopyChannels(joined, channel, part, 0, part.shape().c);
    Diff(bottom[i]).Store(part);
  }
}

}  // namespace sldnet

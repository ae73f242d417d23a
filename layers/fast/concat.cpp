#include "fast/concat.hpp"

namespace sldnet {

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

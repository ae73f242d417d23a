#include "unpooling_layer.hpp"

namespace sldnet {
namespace {

// Calls visit(index among the small values, index among the large ones). A
// value stays in its channel, so threads that own channels never collide.
template <typename Visit>
void ForEachPlace(const Tensor& mask, const Shape& large, Visit visit) {
  constexpr Index kSlice = 32;
  const Shape small = mask.shape();
  const float* places = mask.data<float>();
  const Index plane = large.h * large.w, pixels = small.h * small.w;
  ParallelFor(DivideUp(small.c, kSlice), small.pixels() * kSlice,
              [=](Index begin, Index end) {
                const Index last = std::min(end * kSlice, small.c);
                for (Index pixel = 0; pixel < small.pixels(); ++pixel) {
                  const Index image = pixel / pixels * plane;
                  for (Index c = begin * kSlice; c < last; ++c) {
                    const float place = places[pixel * small.c + c];
                    if (!(place >= 0 && place < plane)) continue;
                    visit(pixel * small.c + c,
                          (image + Index(place)) * small.c + c);
                  }
                }
              });
}

}  // namespace

void UnpoolingLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  ExpectImages(bottom, top, 3);
  Expect(bottom[0]->shape() == bottom[1]->shape(), "has values of ",
         bottom[0]->shape_string(), " but a mask of ",
         bottom[1]->shape_string(), ".");
  sldnet::Reshape(
      top[0],
      ShapeOf(*bottom[0]).WithSize(bottom[2]->height(), bottom[2]->width()));
}

void UnpoolingLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Tensor x = Data(bottom[0]).Load();
  const Tensor mask = Data(bottom[1]).Load(Type::kFp32);
  const Tensor y = Tensor::Zeros(ShapeOf(*top[0]), x.type());
  WithType(x.type(), [&](auto zero) {
    using T = decltype(zero);
    const T* in = x.data<T>();
    T* out = y.data<T>();
    ForEachPlace(mask, y.shape(), [=](Index small, Index large) {
      out[large] = Narrow<T>(Widen(out[large]) + Widen(in[small]));
    });
  });
  Data(top[0]).Store(y);
  Save({mask});
}

void UnpoolingLayer::Backward_cpu(const Blobs& top,
                                  const std::vector<bool>& propagate_down,
                                  const Blobs& bottom) {
  ZeroGradients(propagate_down, bottom, 1);
  if (!propagate_down[0]) return;
  const Tensor mask = Saved()[0], dy = Diff(top[0]).Load();
  const Tensor dx = Tensor::Zeros(mask.shape(), dy.type());
  WithType(dy.type(), [&](auto zero) {
    using T = decltype(zero);
    const T* in = dy.data<T>();
    T* out = dx.data<T>();
    ForEachPlace(mask, dy.shape(),
                 [=](Index small, Index large) { out[small] = in[large]; });
  });
  Diff(bottom[0]).Store(dx);
}

SLDNET_REGISTER_LAYER(Unpooling);

}  // namespace sldnet

// In Caffe's layout, each head's queries, keys and values are matrices of
// channels x tokens. Its weights are keys x queries.
#include "gpu/for_each.cuh"
#include "gpu/maps.hpp"
#include "gpu/multiply.hpp"
#include "transformer/attention_layer.hpp"

namespace sldnet {
namespace {

// All the heads of one sample.
struct Heads {
  Heads(const Blob& top, Index count, gpu::Math math)
      : count(count),
        tokens(top.count(2)),
        width(top.channels() / count),
        size(top.count(1)),
        scale(1 / std::sqrt(float(width))),
        math(math) {}

  Shape weights() const { return {count, tokens, 1, tokens}; }
  gpu::Matrices Square(const float* values) const {
    return {values, tokens, tokens};
  }
  // Part 0 is the queries, 1 the keys and 2 the values.
  gpu::Matrices Part(const float* sample, Index part) const {
    return {sample + part * size, width, tokens};
  }
  void Multiply(const gpu::Matrices& a, const gpu::Matrices& b, float* c,
                float factor = 1) const {
    gpu::Multiply(math, count, a, b, c, factor);
  }
  void Weigh(const float* x, float* result) const {
    Multiply(Part(x, 1).T(), Part(x, 0), result, scale);
    gpu::Softmax(result, weights());
  }

  const Index count, tokens, width, size;
  const float scale;
  const gpu::Math math;
};

// Turns the weights' gradient into that of the scores.
void ThroughSoftmax(const float* weights, Shape shape, float* gradient) {
  const Index size = shape.c * shape.w;
  gpu::ForEach({shape.n, 1, 1, shape.w}, [=] __device__(gpu::Place p) {
    const Index first = p.n * size + p.x, end = (p.n + 1) * size;
    float mean = 0;
    for (Index i = first; i < end; i += shape.w)
      mean += weights[i] * gradient[i];
    for (Index i = first; i < end; i += shape.w) {
      gradient[i] = weights[i] * (gradient[i] - mean);
    }
  });
}

}  // namespace

void AttentionLayer::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  const Heads heads(*top[0], layer_param_.attention_param().heads(),
                    settings_.gpu_math);
  const gpu::Scratch<> weights(heads.weights().count());
  for (Index n = 0; n < top[0]->num(); ++n) {
    const float* x = bottom[0]->gpu_data() + n * 3 * heads.size;
    heads.Weigh(x, weights.get());
    heads.Multiply(heads.Part(x, 2), heads.Square(weights.get()),
                   top[0]->mutable_gpu_data() + n * heads.size);
  }
}

void AttentionLayer::Backward_gpu(const Blobs& top,
                                  const std::vector<bool>& propagate_down,
                                  const Blobs& bottom) {
  if (!propagate_down[0]) return;
  const Heads heads(*top[0], layer_param_.attention_param().heads(),
                    settings_.gpu_math);
  const Index count = heads.weights().count();
  const gpu::Scratch<> weights(count), gradient(count);
  const gpu::Matrices of_scores = heads.Square(gradient.get());
  for (Index n = 0; n < top[0]->num(); ++n) {
    const float* x = bottom[0]->gpu_data() + n * 3 * heads.size;
    float* dx = bottom[0]->mutable_gpu_diff() + n * 3 * heads.size;
    const gpu::Matrices dy = heads.Part(top[0]->gpu_diff() + n * heads.size, 0);
    heads.Weigh(x, weights.get());
    heads.Multiply(heads.Part(x, 2).T(), dy, gradient.get());
    ThroughSoftmax(weights.get(), heads.weights(), gradient.get());
    heads.Multiply(heads.Part(x, 1), of_scores, dx, heads.scale);
    heads.Multiply(heads.Part(x, 0), of_scores.T(), dx + heads.size,
                   heads.scale);
    heads.Multiply(dy, heads.Square(weights.get()).T(), dx + 2 * heads.size);
  }
}

}  // namespace sldnet

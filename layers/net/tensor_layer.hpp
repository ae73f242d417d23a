// The base of every layer whose CPU passes work on tensors. GPU passes work on
// Caffe's own arrays.
#ifndef SLDNET_NET_TENSOR_LAYER_HPP_
#define SLDNET_NET_TENSOR_LAYER_HPP_

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "caffe/layer.hpp"
#include "error.hpp"
#include "gpu/passes.hpp"
#include "net/blob_tensor.hpp"

namespace sldnet {

using Layer = caffe::Layer<float>;

// What the net around a layer asks of it.
struct Settings {
  // The type that products are taken in.
  Type precision = Type::kFp32;
  Type output_type = Type::kFp32;
  bool needs_backward = true;
  // Whether one backward pass may free what the forward pass kept for it.
  bool reuse_memory = false;
  gpu::Math gpu_math = gpu::Math::kFp32;
  // Whether the first top is one that bf16 must not round.
  bool exact_output = true;
  // Whether equal values in that top must stay equal, for a pooling mask.
  bool keeps_ties = false;
};

// NaN equals no label.
inline float IgnoredLabel(const caffe::LossParameter& param) {
  return param.has_ignore_label() ? param.ignore_label() : NAN;
}

class TensorLayer : public Layer {
 public:
  explicit TensorLayer(const caffe::LayerParameter& param) : Layer(param) {}

  virtual void Configure(const Settings& settings) { settings_ = settings; }

  // What a bottom needs, in a net that runs in bf16.
  enum class Need { kBf16, kSameAsTop, kFp32 };
  virtual Need NeedOf(int bottom) const { return Need::kSameAsTop; }

 protected:
  // Keeps tensors from the forward pass, if a backward pass may follow.
  void Save(std::vector<Tensor> tensors) {
    if (settings_.needs_backward) saved_ = std::move(tensors);
  }

  std::vector<Tensor> Saved() {
    Expect(!saved_.empty(), "needs a forward pass before a backward pass.");
    return settings_.reuse_memory ? std::exchange(saved_, {}) : saved_;
  }

  template <typename... Parts>
  void Expect(bool condition, const Parts&... parts) const {
    Require(condition, "Layer '", layer_param_.name(), "' ", parts...);
  }

  // For our own layers, which take images and never run in place.
  void ExpectImages(const Blobs& bottom, const Blobs& top,
                    std::size_t images) const {
    for (std::size_t i = 0; i < images; ++i) {
      Expect(bottom[i]->num_axes() == 4 && bottom[i]->count() > 0,
             "needs N x C x H x W values in '", layer_param_.bottom(i),
             "', not ", bottom[i]->shape_string(), ".");
    }
    Expect(std::find_first_of(top.begin(), top.end(), bottom.begin(),
                              bottom.end()) == top.end(),
           "cannot run in place.");
  }

  // Refuses labels out of range, and counts those that are not ignored.
  Index CountLabelled(const Blob& labels, Index label_count,
                      float ignored) const {
    Index valid = 0;
    const float* first = labels.cpu_data();
    for (const float* label = first; label < first + labels.count(); ++label) {
      if (*label == ignored) continue;
      ++valid;
      if (*label >= 0 && *label < label_count) continue;
      Expect(false, "got the label ", *label, ", but scores only labels 0 to ",
             label_count - 1, ".");
    }
    return valid;
  }

  // Makes blob `index`, full of `value`, unless the layer came with it.
  void AddParameter(std::size_t index, const std::vector<int>& shape,
                    float value) {
    if (blobs_.size() == index) {
      Blob& blob = *blobs_.emplace_back(new Blob(shape));
      std::fill_n(blob.mutable_cpu_data(), blob.count(), value);
    }
    Expect(blobs_[index]->shape() == shape, "came with weights of ",
           blobs_[index]->shape_string(), ", which do not fit its input.");
    set_param_propagate_down(index, true);
  }

  void AddToGradient(int index, const float* gradient) {
    if (!param_propagate_down(index)) return;
    float* diff = blobs_[index]->mutable_cpu_diff();
    for (int i = 0; i < blobs_[index]->count(); ++i) diff[i] += gradient[i];
  }

  // For bottoms that the result does not depend on smoothly, or at all.
  static void ZeroGradients(const std::vector<bool>& propagate_down,
                            const Blobs& bottom, std::size_t first) {
    for (std::size_t i = first; i < bottom.size(); ++i) {
      if (propagate_down[i]) Diff(bottom[i]).StoreZero();
    }
  }

  Settings settings_;

 private:
  std::vector<Tensor> saved_;
};

// Runs in place of a stock layer, which keeps the parameters and shape rules.
class StandIn : public TensorLayer {
 public:
  explicit StandIn(Layer* stock) : TensorLayer(NameOf(*stock)), stock_(stock) {}

  void Reshape(const Blobs& bottom, const Blobs& top) override {
    stock_->Reshape(bottom, top);
  }

 protected:
  Layer* stock_;

 private:
  static caffe::LayerParameter NameOf(const Layer& layer) {
    caffe::LayerParameter param;
    param.set_name(layer.layer_param().name());
    param.set_phase(layer.layer_param().phase());
    return param;
  }
};

}  // namespace sldnet

// Our layers exist for float alone, the type of pycaffe and the caffe tool.
#define SLDNET_REGISTER_LAYER(type)                                      \
  static caffe::LayerRegisterer<float> register_##type(                  \
      #type, [](const caffe::LayerParameter& param) {                    \
        return caffe::shared_ptr<sldnet::Layer>(new type##Layer(param)); \
      })

#endif  // SLDNET_NET_TENSOR_LAYER_HPP_

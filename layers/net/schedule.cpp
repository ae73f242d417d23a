#include "net/schedule.hpp"

#include <map>
#include <set>

#include "fast/convolution_block.hpp"
#include "fast/score_layers.hpp"
#include "net/step.hpp"

namespace sldnet {
namespace {

using caffe::ComputeParameter;

bool OnGpu() { return caffe::Caffe::mode() == caffe::Caffe::GPU; }

Type PrecisionOf(const ComputeParameter& compute) {
  if (compute.precision() == ComputeParameter::BF16) {
    Require(OnGpu() || ActiveIsa() == Isa::kAvx512,
            "The net says 'precision: BF16', which needs a CPU with AVX-512. "
            "Use AUTO or FP32.");
    return Type::kBf16;
  }
  return compute.precision() == ComputeParameter::AUTO && HasNativeBf16()
             ? Type::kBf16
             : Type::kFp32;
}

gpu::Math GpuMathOf(const ComputeParameter& compute) {
  if (compute.precision() == ComputeParameter::FP32) return gpu::Math::kFp32;
  return compute.precision() == ComputeParameter::BF16 ? gpu::Math::kBf16
                                                       : gpu::Math::kTf32;
}

// Stock layers have their own GPU passes. Two kinds of stand-in improve on
// them.
Step GpuStep(const Net& net, Step single) {
  if (!dynamic_cast<ConvolutionBlock*>(single.layer) &&
      !dynamic_cast<FastSoftmaxLoss*>(single.layer)) {
    single.layer = net.layers()[single.last].get();
    single.owned.reset();
  }
  return single;
}

bool Holds(const Blobs& blobs, const Blob* blob) {
  return std::find(blobs.begin(), blobs.end(), blob) != blobs.end();
}

bool WritesAny(const Step& step, const std::set<const Blob*>& blobs) {
  return std::any_of(step.top.begin(), step.top.end(),
                     [&](const Blob* blob) { return blobs.count(blob); });
}

// A Filter layer can leave a batch of no samples, which stock code handles.
bool IsEmpty(const Step& step) {
  return step.owned && step.bottom[0]->count() == 0;
}

class StepSchedule : public Schedule {
 public:
  StepSchedule(const Net& net, const ComputeParameter& compute)
      : net_(net), reuse_memory_(compute.reuse_memory()) {
    const int layers = net.layers().size();
    const bool fast = compute.engine() == ComputeParameter::DEFAULT;
    for (int i = 0; i < layers; ++i) {
      singles_.push_back(SingleStep(net, i, fast));
      on_gpu_.push_back(GpuStep(net, singles_.back()));
    }
    while (int(whole_.size()) < layers) {
      const int first = whole_.size();
      const Step step = fast && compute.fuse()
                            ? FusedStep(net, singles_, first, reuse_memory_)
                            : singles_[first];
      whole_.resize(step.last + 1, step);
    }
    for (std::size_t i = 0; i < net.blobs().size(); ++i) {
      names_[net.blobs()[i].get()] = net.blob_names()[i];
    }
    Configure(PrecisionOf(compute), GpuMathOf(compute));
    if (reuse_memory_) PlanRecycling();
  }

  void Reshape() override {
    for (std::size_t i = 0; i < whole_.size(); ++i) {
      const Step& step = Steps(true)[i];
      if (IsEmpty(step)) {
        net_.layers()[i]->Reshape(singles_[i].bottom, singles_[i].top);
      } else if (int(i) == step.last) {
        ReshapeMembers(step);
        step.layer->Reshape(step.bottom, step.top);
      }
    }
  }

  float Forward(int layer, bool whole) override {
    whole = whole && !OnGpu();
    const Step& step = Steps(whole)[layer];
    ran_whole_[layer] = whole;
    if (IsEmpty(step)) {
      return net_.layers()[layer]->Forward(singles_[layer].bottom,
                                           singles_[layer].top);
    }
    if (layer != step.last) return 0;
    ReshapeMembers(step);
    const float loss = step.layer->Forward(step.bottom, step.top);
    if (!whole || !reuse_memory_) return loss;
    for (int i = step.first; i < step.last; ++i) {
      for (const Blob* blob : singles_[i].top) {
        if (Holds(step.top, blob)) continue;
        Data(blob).Skip(names_[blob]);
        Diff(blob).Skip(names_[blob]);
      }
    }
    for (const Blob* blob : finished_[layer]) Data(blob).Recycle(names_[blob]);
    return loss;
  }

  void Backward(int layer, int start, int end) override {
    const Step& step = Steps(ran_whole_[layer])[layer];
    if (IsEmpty(step)) {
      const Step& single = singles_[layer];
      return net_.layers()[layer]->Backward(single.top, single.propagate_down,
                                            single.bottom);
    }
    Require(start >= step.last && end <= step.first, "Layers '",
            net_.layer_names()[step.first], "' to '",
            net_.layer_names()[step.last], "' ran as one step, so a backward ",
            "pass cannot start or end among them. Say ",
            "'compute { fuse: false }' in the net.");
    if (layer != step.last) return;
    step.layer->Backward(step.top, step.propagate_down, step.bottom);
    if (!ran_whole_[layer] || !reuse_memory_) return;
    for (const Blob* blob : step.top) {
      if (kept_.count(blob) || Holds(step.bottom, blob)) continue;
      Diff(blob).Recycle(names_[blob]);
    }
  }

 private:
  const std::vector<Step>& Steps(bool whole) const {
    return OnGpu() ? on_gpu_ : whole ? whole_ : singles_;
  }

  // Gives the blobs inside a fused step their shapes, and checks them.
  void ReshapeMembers(const Step& step) const {
    // Scores at a large photo's size would be more than a blob can describe.
    if (step.first == step.last || dynamic_cast<FastArgMax*>(step.layer))
      return;
    for (int i = step.first; i <= step.last; ++i) {
      singles_[i].layer->Reshape(singles_[i].bottom, singles_[i].top);
    }
  }

  // Offsets, scores, outputs and all that stock code reads stay fp32.
  std::set<const Blob*> BlobsInFp32() const {
    std::set<const Blob*> exact(net_.output_blobs().begin(),
                                net_.output_blobs().end());
    using Need = TensorLayer::Need;
    for (auto step = singles_.rbegin(); step != singles_.rend(); ++step) {
      const bool exact_top = WritesAny(*step, exact);
      for (std::size_t i = 0; i < step->bottom.size(); ++i) {
        const Need need = step->fast() ? step->fast()->NeedOf(i) : Need::kFp32;
        if (need == Need::kFp32 || (need == Need::kSameAsTop && exact_top)) {
          exact.insert(step->bottom[i]);
        }
      }
    }
    return exact;
  }

  // In a flat region rounding would choose each maximum's place, and Unpooling
  // would move whole values there.
  std::set<const Blob*> BlobsBeforePoolingMasks() const {
    std::set<const Blob*> before;
    for (auto step = singles_.rbegin(); step != singles_.rend(); ++step) {
      const bool makes_mask =
          step->top.size() == 2 &&
          net_.layers()[step->last]->layer_param().type() == "Pooling";
      if (makes_mask || WritesAny(*step, before)) {
        before.insert(step->bottom.begin(), step->bottom.end());
      }
    }
    return before;
  }

  void Configure(Type precision, gpu::Math gpu_math) {
    const std::set<const Blob*> exact = BlobsInFp32();
    const std::set<const Blob*> tied = BlobsBeforePoolingMasks();
    for (const auto* steps : {&singles_, &whole_}) {
      for (const Step& step : *steps) {
        if (!step.fast()) continue;
        const bool exact_top = exact.count(step.top[0]);
        step.fast()->Configure({precision, exact_top ? Type::kFp32 : precision,
                                net_.layer_need_backward()[step.last],
                                reuse_memory_, gpu_math, exact_top,
                                WritesAny(step, tied)});
      }
    }
  }

  void PlanRecycling() {
    kept_.insert(net_.output_blobs().begin(), net_.output_blobs().end());
    // A Split's tops share the memory of its bottom.
    std::map<const Blob*, const Blob*> shared;
    const auto owner = [&](const Blob* blob) {
      return shared.emplace(blob, blob).first->second;
    };
    std::map<const Blob*, int> last_use;
    for (const Step& step : singles_) {
      const bool split =
          net_.layers()[step.last]->layer_param().type() == "Split";
      if (split) {
        for (const Blob* blob : step.top) shared[blob] = owner(step.bottom[0]);
      }
      for (const Blobs* blobs : {&step.bottom, &step.top}) {
        for (const Blob* blob : *blobs) {
          last_use[owner(blob)] = whole_[step.last].last;
          if (!step.fast()) kept_.insert(blob);
        }
      }
      // A top's diff holds its loss weight.
      for (std::size_t i = 0; i < step.top.size(); ++i) {
        if (step.layer->loss(i)) kept_.insert(step.top[i]);
      }
    }
    for (const Blob* blob : kept_) last_use.erase(owner(blob));
    for (const auto& [blob, layer] : last_use) finished_[layer].push_back(blob);
  }

  const Net& net_;
  const bool reuse_memory_;
  // For each layer, the step that runs it by itself, in a whole pass, and on a
  // GPU.
  std::vector<Step> singles_, whole_, on_gpu_;
  std::map<int, bool> ran_whole_;
  std::map<const Blob*, std::string> names_;
  // Blobs that are never recycled, and those whose last use is at each layer.
  std::set<const Blob*> kept_;
  std::map<int, std::vector<const Blob*>> finished_;
};

}  // namespace

std::shared_ptr<Schedule> Schedule::For(const Net& net,
                                        const ComputeParameter& compute) {
  return std::make_shared<StepSchedule>(net, compute);
}

}  // namespace sldnet

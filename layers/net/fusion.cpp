// Which runs of layers become one step.
#include <optional>

#include "fast/concat.hpp"
#include "fast/convolution_block.hpp"
#include "fast/elementwise.hpp"
#include "fast/normalisation_block.hpp"
#include "fast/score_layers.hpp"
#include "net/step.hpp"

namespace sldnet {
namespace {

// A run of layers that grows at its end. Each takes the top of the one before,
// which nothing else reads: Caffe would have put a Split between them.
class Run {
 public:
  Run(const Net& net, const std::vector<Step>& singles, int first,
      bool may_hide)
      : net_(net),
        singles_(singles),
        may_hide_(may_hide),
        step_(singles[first]) {}

  Layer* last() const { return net_.layers()[step_.last].get(); }
  bool grown() const { return step_.last > step_.first; }

  // The next layer, if it is fast, of this type, and reads the run's top.
  Layer* Peek(const std::string& type) const {
    const std::size_t i = step_.last + 1;
    if (i == singles_.size() || !singles_[i].fast()) return nullptr;
    const Step& next = singles_[i];
    Layer* layer = net_.layers()[i].get();
    const bool reads_top =
        type == "Eltwise"
            ? std::count(next.bottom.begin(), next.bottom.end(), step_.top[0])
            : Follows(next);
    if (layer->layer_param().type() != type || !reads_top || last()->loss(0)) {
      return nullptr;
    }
    // A blob that the run reads could not be left out.
    if (next.top != step_.top && step_.top[0] == step_.bottom[0])
      return nullptr;
    const bool hides = next.top != step_.top || net_.layer_need_backward()[i];
    // A stop to the gradient inside the run could not be honoured.
    const bool stops = layer->layer_param().propagate_down_size() > 0 &&
                       type != "SoftmaxWithLoss";
    return (may_hide_ || !hides) && !stops ? layer : nullptr;
  }

  // Adds the next layer; its other bottoms become the run's last ones.
  Layer* Take() {
    const Step& next = singles_[++step_.last];
    for (std::size_t i = 0; i < next.bottom.size(); ++i) {
      if (next.bottom[i] != step_.top[0]) AddBottom(next, i);
    }
    step_.top = next.top;
    return last();
  }

  Layer* TakeIf(const std::string& type) {
    return Peek(type) ? Take() : nullptr;
  }

  bool TakeRelu() {
    const Layer* relu = Peek("ReLU");
    return relu && relu->layer_param().relu_param().negative_slope() == 0 &&
           Take();
  }

  void AddBottom(const Step& source, std::size_t i) {
    step_.bottom.push_back(source.bottom[i]);
    step_.propagate_down.push_back(source.propagate_down[i]);
  }

  // Starts the run earlier, with no bottoms yet.
  void ReachBackTo(int first) {
    step_.first = first;
    step_.bottom.clear();
    step_.propagate_down.clear();
  }

  Step As(TensorLayer* layer) {
    step_.owned.reset(layer);
    step_.layer = layer;
    return step_;
  }

 private:
  bool Follows(const Step& next) const {
    return !next.bottom.empty() && next.bottom[0] == step_.top[0];
  }

  const Net& net_;
  const std::vector<Step>& singles_;
  bool may_hide_;
  Step step_;
};

const ResizeLayer* BilinearResize(const Step& step) {
  const auto* resize = dynamic_cast<const ResizeLayer*>(step.layer);
  return resize && !resize->loss(0) &&
                 resize->layer_param().resize_param().mode() ==
                     caffe::ResizeParameter::BILINEAR
             ? resize
             : nullptr;
}

Step FuseConvolution(Run run, const std::vector<Step>& singles,
                     ConvolutionBlock::Parts parts, int position) {
  const Layer* batch_norm = run.Peek("BatchNorm");
  if (batch_norm && HasFrozenStatistics(*batch_norm)) {
    parts.batch_norm = run.Take();
  }
  parts.scale = run.TakeIf("Scale");
  const Layer* sum = parts.pyramid ? nullptr : run.Peek("Eltwise");
  parts.residual = sum && sum->layer_param().bottom_size() == 2 && run.Take();
  parts.relu = run.TakeRelu();
  return run.grown() ? run.As(new ConvolutionBlock(parts)) : singles[position];
}

// Whether the first bottom of layer i is a pyramid level, and so a few cells
// at any input size.
bool ReadsBins(const Net& net, int i) {
  const Blob* blob = net.bottom_vecs()[i][0];
  while (--i >= 0) {
    const Blobs& tops = net.top_vecs()[i];
    if (std::find(tops.begin(), tops.end(), blob) == tops.end()) continue;
    const std::string& type = net.layers()[i]->layer_param().type();
    if (type != "Convolution" && type != "BatchNorm" && type != "Scale" &&
        type != "ReLU") {
      return type == "PyramidPooling";
    }
    blob = net.bottom_vecs()[i][0];
  }
  return false;
}

// Resize layers, a Concat of one map and their tops, and a convolution.
std::optional<Step> FusePyramid(const Net& net,
                                const std::vector<Step>& singles, int first) {
  const auto& resize = singles[first].layer->layer_param().resize_param();
  std::size_t end = first;
  for (; end + 2 < singles.size() && BilinearResize(singles[end]); ++end) {
    const auto& other = singles[end].layer->layer_param().resize_param();
    if (other.align_corners() != resize.align_corners() || !ReadsBins(net, end))
      return {};
  }
  const Step& concat = singles[end];
  if (!dynamic_cast<FastConcat*>(concat.layer) ||
      concat.bottom.size() != end - first + 1 ||
      net.layers()[end]->layer_param().propagate_down_size() > 0) {
    return {};
  }
  Layer* convolution = Run(net, singles, end, true).Peek("Convolution");
  if (!convolution ||
      convolution->layer_param().convolution_param().group() > 1) {
    return {};
  }

  Run run(net, singles, end + 1, true);
  run.ReachBackTo(first);
  run.AddBottom(concat, 0);
  for (std::size_t i = 1; i < concat.bottom.size(); ++i) {
    const auto level = std::find_if(
        singles.begin() + first, singles.begin() + end,
        [&](const Step& step) { return step.top[0] == concat.bottom[i]; });
    if (level == singles.begin() + end) return {};
    run.AddBottom(*level, 0);
  }
  ConvolutionBlock::Parts parts{convolution};
  parts.pyramid = &resize;
  return FuseConvolution(run, singles, parts, first);
}

}  // namespace

Step FusedStep(const Net& net, const std::vector<Step>& singles, int first,
               bool may_hide) {
  const Step& single = singles[first];
  Run run(net, singles, first, may_hide);
  Layer* layer = run.last();

  if (dynamic_cast<ConvolutionBlock*>(single.layer)) {
    return FuseConvolution(run, singles, {layer}, first);
  }
  if (dynamic_cast<NormalisationBlock*>(single.layer)) {
    Layer* batch_norm =
        layer->layer_param().type() == "BatchNorm" ? layer : nullptr;
    Layer* scale = batch_norm ? run.TakeIf("Scale") : layer;
    const bool relu = run.TakeRelu();
    if (!run.grown()) return single;
    return run.As(new NormalisationBlock(batch_norm, scale, relu));
  }
  if (const ResizeLayer* resize = may_hide ? BilinearResize(single) : nullptr) {
    if (Layer* loss = run.TakeIf("SoftmaxWithLoss")) {
      return run.As(new FastSoftmaxLoss(loss, resize));
    }
    if (Layer* softmax = run.TakeIf("Softmax")) {
      return run.As(new FastSoftmax(softmax, resize));
    }
    if (Layer* arg_max = run.TakeIf("ArgMax")) {
      return run.As(new FastArgMax(arg_max, resize));
    }
    return FusePyramid(net, singles, first).value_or(single);
  }
  return single;
}

}  // namespace sldnet

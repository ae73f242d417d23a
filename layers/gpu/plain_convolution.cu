// Convolution by cuDNN, with the first of its suggested algorithms that gives
// the same result on every run.
#include <cuda_bf16.h>
#include <cudnn.h>

#include <cstdint>
#include <optional>

#include "gpu/convolution.hpp"
#include "gpu/for_each.cuh"
#include "gpu/handles.hpp"

namespace sldnet::gpu {
namespace {

constexpr std::size_t kMostWorkspace = std::size_t{1} << 30;

void Check(cudnnStatus_t status) {
  Require(status == CUDNN_STATUS_SUCCESS,
          "cuDNN failed: ", cudnnGetErrorString(status), ".");
}

template <typename Object, cudnnStatus_t (*Create)(Object*),
          cudnnStatus_t (*Destroy)(Object)>
class Owned {
 public:
  Owned() { Check(Create(&object_)); }
  Owned(const Owned&) = delete;
  ~Owned() { Destroy(object_); }
  operator Object() const { return object_; }

 private:
  Object object_;
};

cudnnHandle_t Handle() {
  return ThreadHandle<cudnnHandle_t>(
      [](cudnnHandle_t* handle) { Check(cudnnCreate(handle)); });
}

template <typename Algorithm>
struct Choice {
  Algorithm algorithm;
  cudnnMathType_t math;
  std::size_t workspace;
};

// cuDNN's description of the convolution at one input shape.
struct Plan {
  Plan(const Geometry& g, const Shape& input, Math math)
      : input(input), math(math) {
    const auto type =
        math == Math::kBf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    const Shape out = g.OutputShape(input);
    Check(cudnnSetTensor4dDescriptor(x, CUDNN_TENSOR_NCHW, type, input.n,
                                     input.c, input.h, input.w));
    Check(cudnnSetTensor4dDescriptor(y, CUDNN_TENSOR_NCHW, type, out.n, out.c,
                                     out.h, out.w));
    Check(cudnnSetFilter4dDescriptor(w, type, CUDNN_TENSOR_NCHW, g.outputs,
                                     g.inputs / g.groups, g.y.kernel,
                                     g.x.kernel));
    Check(cudnnSetConvolution2dDescriptor(
        convolution, g.y.pad, g.x.pad, g.y.stride, g.x.stride, g.y.dilation,
        g.x.dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    Check(cudnnSetConvolutionGroupCount(convolution, g.groups));
  }

  // `suggest` and `measure` are one pass's two queries, and a, b and c its
  // tensors in the order in which those take them.
  template <typename Suggestion, typename Algorithm, typename Suggest,
            typename Measure, typename A, typename B, typename C>
  const Choice<Algorithm>& Prepare(std::optional<Choice<Algorithm>>* choice,
                                   Suggest suggest, Measure measure, const A& a,
                                   const B& b, const C& c) {
    // With floats, DEFAULT allows TF32 and FMA forbids it.
    const cudnnMathType_t wanted = math == Math::kBf16   ? CUDNN_TENSOR_OP_MATH
                                   : math == Math::kTf32 ? CUDNN_DEFAULT_MATH
                                                         : CUDNN_FMA_MATH;
    constexpr int kMost = 32;
    Suggestion suggestions[kMost + 1] = {};
    int count = 0;
    if (!*choice) {
      Check(cudnnSetConvolutionMathType(convolution, wanted));
      Check(
          suggest(Handle(), a, b, convolution, c, kMost, &count, suggestions));
      // The list can be empty. Each pass's algorithm 1 is general and repeats.
      Suggestion& last = suggestions[count++];
      last.algo = Algorithm(1);
      last.status = CUDNN_STATUS_SUCCESS;
      last.determinism = CUDNN_DETERMINISTIC;
      last.mathType = wanted;
    }
    for (int i = 0; i < count && !*choice; ++i) {
      const Suggestion& offer = suggestions[i];
      if (offer.status != CUDNN_STATUS_SUCCESS ||
          offer.determinism != CUDNN_DETERMINISTIC) {
        continue;
      }
      Choice<Algorithm> candidate{
          offer.algo, math == Math::kBf16 ? offer.mathType : wanted, 0};
      Check(cudnnSetConvolutionMathType(convolution, candidate.math));
      if (measure(Handle(), a, b, convolution, c, offer.algo,
                  &candidate.workspace) == CUDNN_STATUS_SUCCESS &&
          candidate.workspace <= kMostWorkspace) {
        *choice = candidate;
      }
    }
    Require(choice->has_value(), "cuDNN has no algorithm for a convolution of ",
            input.c, " x ", input.h, " x ", input.w, " values. Use another ",
            "precision, or 'compute { engine: CAFFE }'.");
    Check(cudnnSetConvolutionMathType(convolution, (*choice)->math));
    return **choice;
  }

  const Shape input;
  const Math math;
  Owned<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor,
        cudnnDestroyTensorDescriptor>
      x, y;
  Owned<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor,
        cudnnDestroyFilterDescriptor>
      w;
  Owned<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
        cudnnDestroyConvolutionDescriptor>
      convolution;
  std::optional<Choice<cudnnConvolutionFwdAlgo_t>> forward;
  std::optional<Choice<cudnnConvolutionBwdDataAlgo_t>> of_data;
  std::optional<Choice<cudnnConvolutionBwdFilterAlgo_t>> of_weights;
};

// `to` is added to if `add`, and else only written.
template <typename From, typename To>
void Convert(const From* from, Index count, bool add, To* to) {
  ForEach(Row(count), [=] __device__(Place p) {
    to[p.i] = float(from[p.i]) + (add ? float(to[p.i]) : 0);
  });
}

// What cuDNN is given for an array: the array itself, or a stand-in if it must
// be bf16 or is not aligned. NCCL's solver packs weights with no gaps.
class Operand {
 public:
  Operand(const float* values, Index count, Math math)
      : values_(values),
        count_(count),
        rounded_(math == Math::kBf16 ? count : 0),
        aligned_(math != Math::kBf16 && std::uintptr_t(values) % 16 ? count
                                                                    : 0) {}

  const void* Input() const {
    if (rounded_.get()) Convert(values_, count_, false, rounded_.get());
    if (aligned_.get()) Convert(values_, count_, false, aligned_.get());
    return stand_in() ? stand_in() : values_;
  }

  void* stand_in() const {
    return rounded_.get() ? static_cast<void*>(rounded_.get()) : aligned_.get();
  }
  void CopyBack(bool add, float* values) const {
    if (rounded_.get()) Convert(rounded_.get(), count_, add, values);
    if (aligned_.get()) Convert(aligned_.get(), count_, add, values);
  }

 private:
  const float* values_;
  const Index count_;
  const Scratch<__nv_bfloat16> rounded_;
  const Scratch<> aligned_;
};

class PlainConvolution : public Convolution {
 public:
  PlainConvolution(const Geometry& geometry, Math math)
      : geometry_(geometry),
        math_(math),
        weight_count_(geometry.outputs * geometry.inputs / geometry.groups *
                      geometry.taps()) {}

  void Forward(const ConvolutionInputs& in, float* y) override {
    Plan& p = PlanFor(in.shape);
    const Operand x(in.data, in.shape.count(), math_);
    const Operand w(in.weights, weight_count_, math_);
    const auto& choice = p.Prepare<cudnnConvolutionFwdAlgoPerf_t>(
        &p.forward, cudnnGetConvolutionForwardAlgorithm_v7,
        cudnnGetConvolutionForwardWorkspaceSize, p.x, p.w, p.y);
    Run(cudnnConvolutionForward, choice, p.x, x, p.w, w, p.y, y,
        geometry_.OutputShape(in.shape).count(), /*add=*/false);
  }

  void Backward(const ConvolutionInputs& in, const float* gradient,
                const ConvolutionGradients& out) override {
    Plan& p = PlanFor(in.shape);
    const Operand dy(gradient, geometry_.OutputShape(in.shape).count(), math_);
    if (out.weights) {
      const Operand x(in.data, in.shape.count(), math_);
      const auto& choice = p.Prepare<cudnnConvolutionBwdFilterAlgoPerf_t>(
          &p.of_weights, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
          cudnnGetConvolutionBackwardFilterWorkspaceSize, p.x, p.y, p.w);
      Run(cudnnConvolutionBackwardFilter, choice, p.x, x, p.y, dy, p.w,
          out.weights, weight_count_, /*add=*/true);
    }
    if (out.data) {
      const Operand w(in.weights, weight_count_, math_);
      const auto& choice = p.Prepare<cudnnConvolutionBwdDataAlgoPerf_t>(
          &p.of_data, cudnnGetConvolutionBackwardDataAlgorithm_v7,
          cudnnGetConvolutionBackwardDataWorkspaceSize, p.w, p.y, p.x);
      Run(cudnnConvolutionBackwardData, choice, p.w, w, p.y, dy, p.x, out.data,
          in.shape.count(), /*add=*/false);
    }
  }

 private:
  Plan& PlanFor(const Shape& input) {
    if (!plan_ || !(plan_->input == input)) {
      plan_.emplace(geometry_, input, math_);
    }
    return *plan_;
  }

  // cuDNN's three passes take their arguments in one order.
  template <typename Pass, typename Algorithm, typename A, typename B,
            typename C>
  void Run(Pass pass, const Choice<Algorithm>& choice, const A& of_a,
           const Operand& a, const B& of_b, const Operand& b, const C& of_c,
           float* c, Index count, bool add) const {
    const Scratch<char> workspace(choice.workspace);
    const Operand result(c, count, math_);
    const float one = 1, keep = add && !result.stand_in();
    Check(pass(Handle(), &one, of_a, a.Input(), of_b, b.Input(),
               plan_->convolution, choice.algorithm, workspace.get(),
               choice.workspace, &keep, of_c,
               result.stand_in() ? result.stand_in() : c));
    result.CopyBack(add, c);
  }

  const Geometry geometry_;
  const Math math_;
  const Index weight_count_;
  std::optional<Plan> plan_;
};

}  // namespace

std::unique_ptr<Convolution> NewPlainConvolution(const Geometry& geometry,
                                                 Math math) {
  return std::make_unique<PlainConvolution>(geometry, math);
}

}  // namespace sldnet::gpu

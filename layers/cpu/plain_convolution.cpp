#include "cpu/plain_convolution.hpp"

#include <cstring>

#include "cpu/winograd_convolution.hpp"

namespace sldnet {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

Dims FilterDims(const Geometry& g) {
  Dims dims{g.outputs / g.groups, g.inputs / g.groups, g.y.kernel, g.x.kernel};
  if (g.groups > 1) dims.insert(dims.begin(), g.groups);
  return dims;
}

// One convolution at one size, in oneDNN's terms.
struct Problem {
  Problem(const Geometry& geometry, const Shape& input, Type type)
      : g(geometry), input(input), type(type) {}

  std::vector<Index> Key(int pass, std::vector<Index> key = {}) const {
    key.insert(key.begin(), {dnnl_convolution, pass, Index(type), input.n,
                             input.h, input.w, g.inputs, g.outputs, g.groups});
    for (const Window& w : {g.y, g.x}) {
      key.insert(key.end(), {w.kernel, w.stride, w.pad, w.dilation});
    }
    return key;
  }

  Layout x() const { return ChannelsLast(input, type); }
  Layout y(Type of) const { return ChannelsLast(g.OutputShape(input), of); }
  Layout weights(Type of) const {
    return Layout(FilterDims(g), ToDnnl(of), Tag::any);
  }

  template <typename Describe, typename... Leading>
  auto WithWindows(const Describe& describe, const Leading&... leading) const {
    // Caffe gives one output even if the kernel overhangs the padded input.
    const auto after = [](const Window& w, Index size) {
      return std::max<Index>(w.pad, w.extent() - w.pad - size);
    };
    return describe(leading..., Dims{g.y.stride, g.x.stride},
                    Dims{g.y.dilation - 1, g.x.dilation - 1},
                    Dims{g.y.pad, g.x.pad},
                    Dims{after(g.y, input.h), after(g.x, input.w)});
  }

  dnnl::convolution_forward::primitive_desc Forward(
      const Epilogue& epilogue) const {
    dnnl::post_ops post_ops;
    // Adding to a copy of the residual is faster than oneDNN's binary_add.
    if (epilogue.residual) post_ops.append_sum();
    if (epilogue.relu) AppendRelu(&post_ops);
    const Layout bias = epilogue.bias
                            ? Layout({g.outputs}, ToDnnl(Type::kFp32), Tag::a)
                            : Layout();
    return WithWindows(
        Describer<dnnl::convolution_forward>(Attributes(post_ops)),
        dnnl::prop_kind::forward_training, kDirect, x(), weights(type), bias,
        y(epilogue.type));
  }

  template <typename Operation>
  Primitive Backward(int pass, Type weights_type) const {
    return Memoised(Key(pass), [&] {
      const auto hint = Forward({nullptr, {}, false, type});
      return WithWindows(Describer<Operation>(Attributes(), hint), kDirect, x(),
                         weights(weights_type), y(type));
    });
  }

  const Geometry& g;
  Shape input;
  Type type;
};

// For each input pixel, the rows of dy that it reached through each of `taps`
// taps from `first_tap` on, side by side. The stride is 1.
Tensor ShiftedGradients(const Geometry& g, const Shape& input, const Tensor& dy,
                        Index first_tap, Index taps) {
  const Tensor shifted(input.WithChannels(taps * g.outputs), dy.type());
  const Shape output = dy.shape();
  const Index bytes = g.outputs * SizeOf(dy.type());
  const char* from = dy.data<char>();
  char* to = shifted.data<char>();
  ParallelFor(
      input.n * input.h, input.w * taps * g.outputs,
      [=](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
          for (Index t = 0; t < taps; ++t) {
            const int tap = first_tap + t;
            const Index y = row % input.h - g.y.InputOf(0, tap / g.x.kernel);
            const Index shift = g.x.InputOf(0, tap % g.x.kernel);
            const Index source_row = (row / input.h * output.h + y) * output.w;
            for (Index column = 0; column < input.w; ++column) {
              const Index x = column - shift;
              char* target = to + ((row * input.w + column) * taps + t) * bytes;
              if (y >= 0 && y < output.h && x >= 0 && x < output.w) {
                std::memcpy(target, from + (source_row + x) * bytes, bytes);
              } else {
                std::memset(target, 0, bytes);
              }
            }
          }
        }
      });
  return shifted;
}

}  // namespace

Primitive ForwardConvolution(const Geometry& geometry, const Shape& input,
                             Type type, const Epilogue& epilogue) {
  const Problem problem(geometry, input, type);

  return Memoised(
      problem.Key(dnnl_forward,
                  {epilogue.bias != nullptr, bool(epilogue.residual),
                   epilogue.relu, Index(epilogue.type)}),
      [&] { return problem.Forward(epilogue); });
}

PlainConvolution::PlainConvolution(const Geometry& g, Index filter_inputs)
    : geometry_(g) {
  const Index row = filter_inputs / g.groups * g.taps();
  part_ = {FilterDims(g), {row, g.taps(), g.x.kernel, 1}};
  if (g.groups > 1) {
    part_.strides.insert(part_.strides.begin(), g.outputs / g.groups * row);
  }
}

Tensor PlainConvolution::Forward(const std::vector<Tensor>& inputs,
                                 Filter* filter,
                                 const Epilogue& epilogue) const {
  const Tensor& x = inputs[0];
  if (WinogradConvolution::Suits(geometry_, x)) {
    return WinogradConvolution(geometry_, part_)
        .Forward(inputs, filter, epilogue);
  }
  const Primitive primitive =
      ForwardConvolution(geometry_, x.shape(), x.type(), epilogue);
  const Tensor y = epilogue.residual ? epilogue.residual.Copy(epilogue.type)
                                     : Tensor(geometry_.OutputShape(x.shape()),
                                              epilogue.type);
  primitive.Run({{DNNL_ARG_SRC, x.data()},
                 {DNNL_ARG_WEIGHTS,
                  filter->Packed(part_, primitive.layout(DNNL_ARG_WEIGHTS))},
                 {DNNL_ARG_BIAS, epilogue.bias},

                 {DNNL_ARG_DST, y.data()}});
  return y;
}

void PlainConvolution::Backward(const std::vector<Tensor>& inputs,
                                const Tensor& dy, Filter* filter,
                                Gradients* gradients) const {
  const Geometry& g = geometry_;
  if (WinogradConvolution::Suits(g, inputs[0])) {
    return WinogradConvolution(g, part_).Backward(inputs, dy, filter,
                                                  gradients);
  }
  if (gradients->wanted[0]) {
    gradients->inputs[0] = InputGradient(inputs[0], dy, filter);
  }
  if (!gradients->weights) return;
  // On wide layers oneDNN's matrix product beats its own weight gradient.
  if (g.groups == 1 && g.y.stride == 1 && g.x.stride == 1 && g.inputs >= 256) {
    WeightGradientByTaps(inputs[0], dy, gradients->weights);
  } else if (inputs[0].shape().w < g.x.stride) {
    // oneDNN 3.2's bf16 kernel gives garbage here.
    WeightGradient(inputs[0].As(Type::kFp32), dy.As(Type::kFp32),
                   gradients->weights);
  } else {
    WeightGradient(inputs[0], dy, gradients->weights);
  }
}

Tensor PlainConvolution::InputGradient(const Tensor& x, const Tensor& dy,
                                       Filter* filter) const {
  const Primitive primitive = Problem(geometry_, x.shape(), x.type())
                                  .Backward<dnnl::convolution_backward_data>(
                                      dnnl_backward_data, x.type());
  const Tensor dx(x.shape(), x.type());
  primitive.Run({{DNNL_ARG_DIFF_DST, dy.data()},
                 {DNNL_ARG_WEIGHTS,
                  filter->Packed(part_, primitive.layout(DNNL_ARG_WEIGHTS))},
                 {DNNL_ARG_DIFF_SRC, dx.data()}});
  return dx;
}

void PlainConvolution::WeightGradient(const Tensor& x, const Tensor& dy,
                                      float* gradient) const {
  const Primitive primitive = Problem(geometry_, x.shape(), x.type())
                                  .Backward<dnnl::convolution_backward_weights>(
                                      dnnl_backward_weights, Type::kFp32);
  const Layout layout = primitive.layout(DNNL_ARG_DIFF_WEIGHTS);
  const Buffer packed = Allocate(layout.get_size());
  primitive.Run({{DNNL_ARG_SRC, x.data()},
                 {DNNL_ARG_DIFF_DST, dy.data()},
                 {DNNL_ARG_DIFF_WEIGHTS, packed.get()}});
  part_.Fill(layout, packed.get(), gradient);
}

void PlainConvolution::WeightGradientByTaps(const Tensor& x, const Tensor& dy,
                                            float* gradient) const {
  const Geometry& g = geometry_;
  const Tensor by_tap({g.taps() * g.outputs, g.inputs, 1, 1}, Type::kFp32);
  // Narrow layers, such as the offsets', need several taps to fill a product.
  const Index together = std::clamp<Index>(256 / g.outputs, 1, g.taps());
  const bool unshifted = g.taps() == 1 && g.y.pad == 0 && g.x.pad == 0;
  for (Index tap = 0; tap < g.taps(); tap += together) {
    const Index taps = std::min(together, g.taps() - tap);
    const Tensor shifted =
        unshifted ? dy : ShiftedGradients(g, x.shape(), dy, tap, taps);
    Multiply(Matrix(shifted).Transposed(), Matrix(x),
             Matrix(by_tap).Rows(tap * g.outputs, taps * g.outputs));
  }
  part_.Fill(TapMajor(part_, Type::kFp32), by_tap.data(), gradient);
}

}  // namespace sldnet

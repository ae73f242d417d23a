// cuDNN's convolution, by stock Caffe's im2col. Of the algorithms that it
// suggests, only the last may be used.
#include <cuda_bf16.h>
#include <cudnn.h>

#include <vector>

#include "caffe/util/im2col.hpp"
#include "caffe/util/math_functions.hpp"
#include "device.hpp"

using namespace mock;

struct cudnnContext {};
struct cudnnTensorStruct {
  cudnnDataType_t type;
  int n, c, h, w;
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
  int pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w, groups = 1;
};

namespace {

using Tensor = cudnnTensorStruct;
using Convolution = cudnnConvolutionStruct;
constexpr cudnnStatus_t kOk = CUDNN_STATUS_SUCCESS;
constexpr int kUsable = 2;
constexpr size_t kWorkspace = 1000;

// Calls use(typed pointer, count).
template <typename Use>
void WithValues(const Tensor& t, const void* values, Use use) {
  const Access access;
  Expect(std::uintptr_t(values) % 16 == 0, "cuDNN's arrays are aligned");
  const size_t count = size_t(t.n) * t.c * t.h * t.w;
  t.type == CUDNN_DATA_FLOAT
      ? use(OnDevice((float*)values, count), count)
      : use(OnDevice((__nv_bfloat16*)values, count), count);
}

std::vector<float> Read(const Tensor& tensor, const void* values) {
  std::vector<float> copy;
  WithValues(tensor, values, [&](auto* v, size_t n) { copy.assign(v, v + n); });
  return copy;
}

enum Result { kX, kW, kY };

// Computes one of the three arrays, or its gradient, from the other two.
cudnnStatus_t Run(Result result, const Convolution& c, const Tensor& x,
                  const void* xs, const Tensor& w, const void* ws,
                  const Tensor& y, const void* ys, int algorithm,
                  void* workspace, size_t workspace_bytes, const void* alpha,
                  const void* beta) {
  const auto size = [](int input, int pad, int kernel, int dilation,
                       int stride) {
    return 1 + (input + 2 * pad - ((kernel - 1) * dilation + 1)) / stride;
  };
  Expect(x.type == w.type && x.type == y.type && x.n == y.n && w.n == y.c &&
             x.c == w.c * c.groups &&
             y.h == size(x.h, c.pad_h, w.h, c.dilation_h, c.stride_h) &&
             y.w == size(x.w, c.pad_w, w.w, c.dilation_w, c.stride_w),
         "a convolution's descriptors agree");
  Expect(algorithm == kUsable && workspace_bytes >= kWorkspace,
         "the algorithm is the deterministic one, and has its workspace");
  ExpectOnDevice(workspace, workspace_bytes);

  std::vector<float> arrays[] = {Read(x, xs), Read(w, ws), Read(y, ys)};
  std::vector<float>& sums = arrays[result];
  std::fill(sums.begin(), sums.end(), 0);
  const int rows = w.n / c.groups, inner = w.c * w.h * w.w, pixels = y.h * y.w;
  std::vector<float> buffer(size_t(inner) * pixels);
  float* columns = buffer.data();
  for (int i = 0; i < x.n * c.groups; ++i) {
    float* image = &arrays[kX][size_t(i) * w.c * x.h * x.w];
    float* weights = &arrays[kW][size_t(i % c.groups) * rows * inner];
    float* output = &arrays[kY][size_t(i) * rows * pixels];
    const auto unfold = [&](auto function, const float* from, float* to) {
      function(from, w.c, x.h, x.w, w.h, w.w, c.pad_h, c.pad_w, c.stride_h,
               c.stride_w, c.dilation_h, c.dilation_w, to);
    };
    const auto gemm = caffe::caffe_cpu_gemm<float>;
    if (result != kX) unfold(caffe::im2col_cpu<float>, image, columns);
    if (result == kY) {
      gemm(CblasNoTrans, CblasNoTrans, rows, pixels, inner, 1, weights, columns,
           0, output);
    } else if (result == kW) {
      gemm(CblasNoTrans, CblasTrans, rows, inner, pixels, 1, output, columns, 1,
           weights);
    } else {
      gemm(CblasTrans, CblasNoTrans, inner, pixels, rows, 1, weights, output, 0,
           columns);
      unfold(caffe::col2im_cpu<float>, columns, image);
    }
  }
  const float scale = *static_cast<const float*>(alpha);
  const float keep = *static_cast<const float*>(beta);
  WithValues(result == kX   ? x
             : result == kW ? w
                            : y,
             result == kX   ? xs
             : result == kW ? ws
                            : ys,
             [&](auto* v, size_t n) {
               for (size_t i = 0; i < n; ++i) {
                 v[i] = scale * sums[i] + (keep ? keep * float(v[i]) : 0);
               }
             });
  return kOk;
}

template <typename Suggestion>
cudnnStatus_t Suggest(int* count, Suggestion* suggestions) {
  for (*count = 0; *count <= kUsable; ++*count) {
    Suggestion& offer = suggestions[*count] = {};
    offer.algo = decltype(offer.algo)(*count);
    offer.status = *count == 0 ? CUDNN_STATUS_NOT_SUPPORTED : kOk;
    offer.determinism =
        *count == 1 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
  }
  return kOk;
}

}  // namespace

#define DEFINE_OBJECT(Name, Type)                  \
  cudnnStatus_t cudnnCreate##Name(Type** object) { \
    *object = new Type;                            \
    return kOk;                                    \
  }                                                \
  cudnnStatus_t cudnnDestroy##Name(Type* object) { \
    delete object;                                 \
    return kOk;                                    \
  }
DEFINE_OBJECT(, cudnnContext)
DEFINE_OBJECT(TensorDescriptor, Tensor)
DEFINE_OBJECT(FilterDescriptor, cudnnFilterStruct)
DEFINE_OBJECT(ConvolutionDescriptor, Convolution)

#define DEFINE_QUERIES(Pass, Short, A, B, C)                    \
  cudnnStatus_t cudnnGetConvolution##Pass##Algorithm_v7(        \
      cudnnHandle_t, A*, B*, Convolution*, C*, int, int* count, \
      cudnnConvolution##Short##AlgoPerf_t* suggestions) {       \
    return Suggest(count, suggestions);                         \
  }                                                             \
  cudnnStatus_t cudnnGetConvolution##Pass##WorkspaceSize(       \
      cudnnHandle_t, A*, B*, Convolution*, C*,                  \
      cudnnConvolution##Short##Algo_t, size_t* bytes) {         \
    *bytes = kWorkspace;                                        \
    return kOk;                                                 \
  }
DEFINE_QUERIES(Forward, Fwd, Tensor, cudnnFilterStruct, Tensor)
DEFINE_QUERIES(BackwardData, BwdData, cudnnFilterStruct, Tensor, Tensor)
DEFINE_QUERIES(BackwardFilter, BwdFilter, Tensor, Tensor, cudnnFilterStruct)

cudnnStatus_t cudnnSetTensor4dDescriptor(Tensor* tensor,
                                         cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c,
                                         int h, int w) {
  Expect(format == CUDNN_TENSOR_NCHW, "tensors are in Caffe's layout");
  *tensor = {type, n, c, h, w};
  return kOk;
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterStruct* filter,
                                         cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k,
                                         int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(Convolution* c, int pad_h,
                                              int pad_w, int u, int v,
                                              int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode,
                                              cudnnDataType_t) {
  Expect(mode == CUDNN_CROSS_CORRELATION, "kernels are not flipped");
  *c = {pad_h, pad_w, u, v, dilation_h, dilation_w, c->groups};
  return kOk;
}
cudnnStatus_t cudnnSetConvolutionGroupCount(Convolution* c, int groups) {
  c->groups = groups;
  return kOk;
}
cudnnStatus_t cudnnSetConvolutionMathType(Convolution*, cudnnMathType_t) {
  return kOk;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t, const void* alpha,
                                      Tensor* x, const void* xs,
                                      cudnnFilterStruct* w, const void* ws,
                                      Convolution* c,
                                      cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes,
                                      const void* beta, Tensor* y, void* ys) {
  return Run(kY, *c, *x, xs, *w, ws, *y, ys, algorithm, workspace, bytes, alpha,
             beta);
}
cudnnStatus_t cudnnConvolutionBackwardData(
    cudnnHandle_t, const void* alpha, cudnnFilterStruct* w, const void* ws,
    Tensor* y, const void* ys, Convolution* c,
    cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace, size_t bytes,
    const void* beta, Tensor* x, void* xs) {
  return Run(kX, *c, *x, xs, *w, ws, *y, ys, algorithm, workspace, bytes, alpha,
             beta);
}
cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t, const void* alpha, Tensor* x, const void* xs, Tensor* y,
    const void* ys, Convolution* c, cudnnConvolutionBwdFilterAlgo_t algorithm,
    void* workspace, size_t bytes, const void* beta, cudnnFilterStruct* w,
    void* ws) {
  return Run(kW, *c, *x, xs, *w, ws, *y, ys, algorithm, workspace, bytes, alpha,
             beta);
}

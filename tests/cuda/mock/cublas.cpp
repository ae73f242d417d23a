// cuBLAS, by the column-major BLAS that it follows. Nothing is rounded to TF32.
#include <cblas.h>
#include <cublas_v2.h>

#include <algorithm>

#include "device.hpp"

using namespace mock;

namespace {

constexpr cublasStatus_t kOk = CUBLAS_STATUS_SUCCESS;

CBLAS_TRANSPOSE Flag(cublasOperation_t operation) {
  return operation == CUBLAS_OP_N ? CblasNoTrans : CblasTrans;
}

// A matrix that has rows x columns after the operation.
template <typename T>
T* Matrix(T* values, cublasOperation_t operation, int rows, int columns,
          int stride) {
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  Expect(stride >= rows, "a leading dimension covers a column");
  return OnDevice(values, std::size_t(stride) * (columns - 1) + rows);
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = reinterpret_cast<cublasHandle_t>(new char);
  return kOk;
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete reinterpret_cast<char*>(handle);
  return kOk;
}
cublasStatus_t cublasGetStream(cublasHandle_t, cudaStream_t*) { return kOk; }
cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t) { return kOk; }

// Caffe's vectors are all dense.
#define DEFINE_BLAS(T, S, s)                                                   \
  cublasStatus_t cublas##S##gemm_v2(                                           \
      cublasHandle_t, cublasOperation_t op_a, cublasOperation_t op_b, int m,   \
      int n, int k, const T* alpha, const T* a, int lda, const T* b, int ldb,  \
      const T* beta, T* c, int ldc) {                                          \
    const Access access;                                                       \
    cblas_##s##gemm(CblasColMajor, Flag(op_a), Flag(op_b), m, n, k, *alpha,    \
                    Matrix(a, op_a, m, k, lda), lda,                           \
                    Matrix(b, op_b, k, n, ldb), ldb, *beta,                    \
                    Matrix(c, CUBLAS_OP_N, m, n, ldc), ldc);                   \
    return kOk;                                                                \
  }                                                                            \
  cublasStatus_t cublas##S##gemv_v2(                                           \
      cublasHandle_t handle, cublasOperation_t op, int m, int n,               \
      const T* alpha, const T* a, int lda, const T* x, int, const T* beta,     \
      T* y, int) {                                                             \
    if (op != CUBLAS_OP_N) std::swap(m, n);                                    \
    return cublas##S##gemm_v2(handle, op, CUBLAS_OP_N, m, 1, n, alpha, a, lda, \
                              x, n, beta, y, m);                               \
  }                                                                            \
  cublasStatus_t cublas##S##axpy_v2(cublasHandle_t, int n, const T* alpha,     \
                                    const T* x, int, T* y, int) {              \
    const Access access;                                                       \
    cblas_##s##axpy(n, *alpha, OnDevice(x, n), 1, OnDevice(y, n), 1);          \
    return kOk;                                                                \
  }                                                                            \
  cublasStatus_t cublas##S##scal_v2(cublasHandle_t, int n, const T* alpha,     \
                                    T* x, int) {                               \
    const Access access;                                                       \
    cblas_##s##scal(n, *alpha, OnDevice(x, n), 1);                             \
    return kOk;                                                                \
  }                                                                            \
  cublasStatus_t cublas##S##copy_v2(cublasHandle_t, int n, const T* x, int,    \
                                    T* y, int) {                               \
    const Access access;                                                       \
    cblas_##s##copy(n, OnDevice(x, n), 1, OnDevice(y, n), 1);                  \
    return kOk;                                                                \
  }                                                                            \
  cublasStatus_t cublas##S##dot_v2(cublasHandle_t, int n, const T* x, int,     \
                                   const T* y, int, T* result) {               \
    const Access access;                                                       \
    *result = cblas_##s##dot(n, OnDevice(x, n), 1, OnDevice(y, n), 1);         \
    return kOk;                                                                \
  }                                                                            \
  cublasStatus_t cublas##S##asum_v2(cublasHandle_t, int n, const T* x, int,    \
                                    T* result) {                               \
    const Access access;                                                       \
    *result = cblas_##s##asum(n, OnDevice(x, n), 1);                           \
    return kOk;                                                                \
  }

DEFINE_BLAS(float, S, s)
DEFINE_BLAS(double, D, d)

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
    int m, int n, int k, const void* alpha, const void* a, cudaDataType type_a,
    int lda, long long step_a, const void* b, cudaDataType type_b, int ldb,
    long long step_b, const void* beta, void* c, cudaDataType type_c, int ldc,
    long long step_c, int count, cublasComputeType_t, cublasGemmAlgo_t) {
  Expect(type_a == CUDA_R_32F && type_b == type_a && type_c == type_a,
         "matrices hold floats");
  const auto floats = [](const void* p) {
    return static_cast<const float*>(p);
  };
  for (int i = 0; i < count; ++i) {
    cublasSgemm(handle, op_a, op_b, m, n, k, floats(alpha),
                floats(a) + i * step_a, lda, floats(b) + i * step_b, ldb,
                floats(beta), static_cast<float*>(c) + i * step_c, ldc);
  }
  return kOk;
}

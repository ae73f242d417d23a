#include "caffe/common.hpp"
#include "gpu/multiply.hpp"

namespace sldnet::gpu {

void Multiply(Math math, Index count, const Matrices& a, const Matrices& b,
              float* c, float scale, float keep) {
  const Index rows = a.transposed ? a.columns : a.rows;
  const Index inner = a.transposed ? a.rows : a.columns;
  const Index columns = b.transposed ? b.rows : b.columns;
  CHECK_EQ(inner, b.transposed ? b.columns : b.rows);
  const cublasComputeType_t compute =
      math == Math::kBf16   ? CUBLAS_COMPUTE_32F_FAST_16BF
      : math == Math::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                            : CUBLAS_COMPUTE_32F;
  // cuBLAS is column-major: it sees each matrix transposed, and c' = b' * a'.
  CUBLAS_CHECK(cublasGemmStridedBatchedEx(
      caffe::Caffe::cublas_handle(), b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
      a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, columns, rows, inner, &scale,
      b.values, CUDA_R_32F, b.columns, b.rows * b.columns, a.values, CUDA_R_32F,
      a.columns, a.rows * a.columns, &keep, c, CUDA_R_32F, columns,
      rows * columns, count, compute, CUBLAS_GEMM_DEFAULT));
}

}  // namespace sldnet::gpu

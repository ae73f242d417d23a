// What the kernels need of oneDNN, in versions 2 and 3.
#ifndef SLDNET_CPU_ONEDNN_HPP_
#define SLDNET_CPU_ONEDNN_HPP_

#include <dnnl.hpp>
#include <functional>
#include <utility>
#include <vector>

#include "cpu/tensor.hpp"

namespace sldnet {

using Layout = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

const dnnl::engine& Engine();
dnnl::memory::data_type ToDnnl(Type type);
Layout ChannelsLast(const Shape& shape, Type type);

void Reorder(const Layout& from, const void* source, const Layout& to,
             void* target);

// Compiled code for one operation at one size.
class Primitive {
 public:
  explicit Primitive(const dnnl::primitive_desc_base& description);

  // Arguments are named by oneDNN's DNNL_ARG_ constants.
  Layout layout(int argument) const;
  // Null arguments are left out.
  void Run(std::initializer_list<std::pair<int, const void*>> arguments) const;

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
};

// The primitive that `key` identifies, described anew only if it is not recent.
Primitive Memoised(std::vector<Index> key,
                   const std::function<dnnl::primitive_desc_base()>& describe);

// Attributes that take scratch memory from our arena.
dnnl::primitive_attr Attributes(const dnnl::post_ops& post_ops = {});

void AppendRelu(dnnl::post_ops* post_ops);

// `hint` is nothing for a forward operation, else its forward description.
template <typename Operation, typename... Hint>
auto Describer(const dnnl::primitive_attr& attributes, const Hint&... hint) {
  return [=](const auto&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return typename Operation::primitive_desc(Engine(), arguments..., hint...,
                                              attributes);
#else
    return typename Operation::primitive_desc(
        typename Operation::desc(arguments...), attributes, Engine(), hint...);
#endif
  };
}

// While one lives, this thread's primitives are made for a single thread, so
// that every thread of a parallel region can run them.
class SingleThreaded {
 public:
  SingleThreaded() { omp_set_num_threads(1); }
  ~SingleThreaded() { omp_set_num_threads(threads_); }

 private:
  const int threads_ = omp_get_max_threads();
};

// Calls job(0) to job(count - 1), each on whichever thread is free, and with
// single-threaded primitives. An exception in one is thrown from here.
void ShareOut(Index count, const std::function<void(Index)>& job);

// A view of someone else's memory.
struct Matrix {
  Matrix(const void* data, Type type, Index rows, Index columns)
      : data(data),
        type(type),
        rows(rows),
        columns(columns),
        row_stride(columns) {}
  // One row for each pixel.
  explicit Matrix(const Tensor& tensor)
      : Matrix(tensor.data(), tensor.type(), tensor.shape().pixels(),
               tensor.shape().c) {}

  Matrix Transposed() const;
  Matrix Rows(Index first, Index count) const;
  Matrix Columns(Index first, Index count) const;

  const void* data;
  Type type;
  Index rows, columns, row_stride, column_stride = 1;
};

// A copy, row by row.
Tensor Dense(const Matrix& matrix);

// Writes a * b to product, or adds it.
void Multiply(const Matrix& a, const Matrix& b, const Matrix& product,
              bool add = false);

}  // namespace sldnet

#endif  // SLDNET_CPU_ONEDNN_HPP_

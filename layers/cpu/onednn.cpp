#include "cpu/onednn.hpp"

#include <exception>
#include <map>
#include <unordered_map>

namespace sldnet {
namespace {

dnnl::stream& Stream() {
  thread_local dnnl::stream stream(Engine());
  return stream;
}

dnnl::memory Memory(const Layout& layout, const void* data) {
  return dnnl::memory(layout, Engine(), const_cast<void*>(data));
}

Layout LayoutOf(const Matrix& matrix) {
  return Layout({matrix.rows, matrix.columns}, ToDnnl(matrix.type),
                Dims{matrix.row_stride, matrix.column_stride});
}

}  // namespace

const dnnl::engine& Engine() {
  static const auto* const engine =
      new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::memory::data_type ToDnnl(Type type) {
  return type == Type::kFp32 ? dnnl::memory::data_type::f32
                             : dnnl::memory::data_type::bf16;
}

Layout ChannelsLast(const Shape& shape, Type type) {
  return Layout({shape.n, shape.c, shape.h, shape.w}, ToDnnl(type), Tag::nhwc);
}

void Reorder(const Layout& from, const void* source, const Layout& to,
             void* target) {
  dnnl::memory input = Memory(from, source), output = Memory(to, target);
  dnnl::reorder(input, output).execute(Stream(), input, output);
}

Primitive::Primitive(const dnnl::primitive_desc_base& description)
    : description_(description), primitive_(description.get()) {}

Layout Primitive::layout(int argument) const {
  return description_.query_md(dnnl::query::exec_arg_md, argument);
}

void Primitive::Run(
    std::initializer_list<std::pair<int, const void*>> arguments) const {
  const Layout scratch_layout = description_.scratchpad_desc();
  const Buffer scratch = Allocate(scratch_layout.get_size());
  std::unordered_map<int, dnnl::memory> memories{
      {DNNL_ARG_SCRATCHPAD, Memory(scratch_layout, scratch.get())}};
  for (const auto& [argument, data] : arguments) {
    if (data) memories.emplace(argument, Memory(layout(argument), data));
  }
  primitive_.execute(Stream(), memories);
}

Primitive Memoised(std::vector<Index> key,
                   const std::function<dnnl::primitive_desc_base()>& describe) {
  // Photos come in any size, so the table needs a bound.
  constexpr std::size_t kCapacity = 1024;
  thread_local std::map<std::vector<Index>, Primitive> recent;
  key.push_back(omp_get_max_threads());
  const auto found = recent.find(key);
  if (found != recent.end()) return found->second;
  if (recent.size() == kCapacity) recent.clear();
  return recent.emplace(std::move(key), Primitive(describe())).first->second;
}

dnnl::primitive_attr Attributes(const dnnl::post_ops& post_ops) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_post_ops(post_ops);
  return attributes;
}

void AppendRelu(dnnl::post_ops* post_ops) {
#if DNNL_VERSION_MAJOR >= 3
  post_ops->append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
#else
  post_ops->append_eltwise(1, dnnl::algorithm::eltwise_relu, 0, 0);
#endif
}

void ShareOut(Index count, const std::function<void(Index)>& job) {
  std::exception_ptr failure;
#pragma omp parallel
  {
    const SingleThreaded single;
#pragma omp for schedule(dynamic)
    for (Index i = 0; i < count; ++i) {
      try {
        job(i);
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

Matrix Matrix::Transposed() const {
  Matrix view = *this;
  std::swap(view.rows, view.columns);
  std::swap(view.row_stride, view.column_stride);
  return view;
}

Matrix Matrix::Rows(Index first, Index count) const {
  Matrix view = *this;
  view.data =
      static_cast<const char*>(data) + first * row_stride * SizeOf(type);
  view.rows = count;
  return view;
}

Matrix Matrix::Columns(Index first, Index count) const {
  return Transposed().Rows(first, count).Transposed();
}

Tensor Dense(const Matrix& matrix) {
  const Tensor copy({matrix.rows, matrix.columns, 1, 1}, matrix.type);
  Reorder(LayoutOf(matrix), matrix.data, LayoutOf(Matrix(copy)), copy.data());
  return copy;
}

void Multiply(const Matrix& a, const Matrix& b, const Matrix& product,
              bool add) {
  std::vector<Index> key{dnnl_matmul, add};
  for (const Matrix& matrix : {a, b, product}) {
    key.insert(key.end(), {Index(matrix.type), matrix.rows, matrix.columns,
                           matrix.row_stride, matrix.column_stride});
  }
  // Left to oneDNN, every thread would pack all of a large b for itself.
  const bool pack =
      omp_get_max_threads() > 1 && a.rows >= 256 && b.rows >= 1024;
  const Primitive primitive = Memoised(std::move(key), [&] {
    const Layout any({b.rows, b.columns}, ToDnnl(b.type), Tag::any);
    dnnl::post_ops post_ops;
    if (add) post_ops.append_sum();
    return Describer<dnnl::matmul>(Attributes(post_ops))(
        LayoutOf(a), pack ? any : LayoutOf(b), LayoutOf(product));
  });
  Buffer packed;
  if (pack) {
    const Layout layout = primitive.layout(DNNL_ARG_WEIGHTS);
    packed = Allocate(layout.get_size());
    Reorder(LayoutOf(b), b.data, layout, packed.get());
  }
  primitive.Run({{DNNL_ARG_SRC, a.data},
                 {DNNL_ARG_WEIGHTS, pack ? packed.get() : b.data},
                 {DNNL_ARG_DST, product.data}});
}

}  // namespace sldnet

#include "baseline.hpp"

#include <cublas_v2.h>
#include <cusparse.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system/cuda/execution_policy.h>

#include <cmath>
#include <optional>
#include <vector>

#include "cuda/graph.hpp"
#include "harness.hpp"
#include "kernels/portable.hpp"

namespace cunmf::gpu::bench {
namespace {

constexpr float one = 1;
constexpr float zero = 0;
constexpr auto plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr auto flipped = CUSPARSE_OPERATION_TRANSPOSE;

void must(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_SUCCESS) throw DeviceError(cusparseGetErrorString(status));
}

void must(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw DeviceError(cublasGetStatusString(status));
}

template <class Function>
void for_each(Index count, Function function) {
  thrust::for_each_n(thrust::cuda::par_nosync.on(context().stream()),
                     thrust::counting_iterator<int>(0), static_cast<int>(count), function);
}

struct Narrow {
  const Index* from;
  int* to;
  __device__ void operator()(int i) const { to[i] = static_cast<int>(from[i]); }
};

struct MultiplyDivide {
  float* factor;
  const float* numerator;
  const float* denominator;
  int row_length;  // of a denominator that is one row for all; otherwise 0
  __device__ void operator()(int i) const {
    const float below = denominator[row_length > 0 ? i % row_length : i];
    factor[i] = below > 0 ? factor[i] * numerator[i] / below : 0;
  }
};

struct DivideValues {
  const float* values;
  float* model;
  __device__ void operator()(int i) const { model[i] = values[i] / fmaxf(model[i], 1e-12F); }
};

struct ScatterRow {
  const int* offsets;
  const int* indices;
  const float* values;
  Index cols;
  float* out;
  __device__ void operator()(int row) const {
    for (int i = offsets[row]; i < offsets[row + 1]; ++i) out[row * cols + indices[i]] = values[i];
  }
};

using Dense = std::shared_ptr<cusparseDnMatDescr>;
using Sparse = std::shared_ptr<cusparseSpMatDescr>;

Dense describe(float* data, Index rows, Index width) {
  cusparseDnMatDescr_t made = nullptr;
  must(cusparseCreateDnMat(&made, rows, width, width, data, CUDA_R_32F, CUSPARSE_ORDER_ROW));
  return {made, cusparseDestroyDnMat};
}

// A descriptor remembers the buffer of its last preprocessing, so each use has its own.
struct Operation {
  Sparse matrix;
  Buffer<std::byte> buffer;
  cusparseSpMMAlg_t algorithm = CUSPARSE_SPMM_CSR_ALG2;

  void reserve(std::size_t bytes) { buffer = make_buffer<std::byte>(context(), bytes + 1); }
};

// One factor, and V with that factor's rows as its own.
struct Half {
  int rows = 0;
  int depth = 0;
  Buffer<float> factor;
  Buffer<int> offsets;
  int* indices = nullptr;
  float* values = nullptr;
  Dense described, product;
  Operation multiply, sample;
  int gram_slices = 1;  // of this factor's rows

  [[nodiscard]] Sparse describe_v(Index stored, float* entries) const {
    cusparseSpMatDescr_t made = nullptr;
    must(cusparseCreateCsr(&made, rows, depth, stored, offsets.get(), indices, entries,
                           CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                           CUDA_R_32F));
    return {made, cusparseDestroySpMat};
  }
};

Buffer<float> zeros(Index count) {
  Buffer<float> buffer = make_buffer<float>(context(), count);
  context().clear(buffer.get(), bytes_for<float>(count));
  return buffer;
}

}  // namespace

struct Baseline::State {
  static constexpr std::size_t workspace_bytes = 32U << 20U;

  static constexpr int most_slices = 1024;

  MatrixView<float> V;
  int k;
  int width;
  bool kl;
  std::shared_ptr<cublasContext> blas;
  std::shared_ptr<cusparseContext> sparse;
  Buffer<std::byte> workspace = make_buffer<std::byte>(context(), workspace_bytes);
  Half w, h;
  Buffer<int> transposed_indices;
  Buffer<float> transposed_values, numerator, denominator, gram, gram_parts, ones, ratios;
  Buffer<float> dense_copy;
  std::optional<Graph> graph;

  State(const MatrixView<float>& matrix, Index rank, bool kl_loss)
      : V(matrix), k(static_cast<int>(rank)), width(static_cast<int>(round_up(k, 4))), kl(kl_loss) {
    cublasHandle_t blas_handle = nullptr;
    must(cublasCreate(&blas_handle));
    blas.reset(blas_handle, cublasDestroy);
    cusparseHandle_t sparse_handle = nullptr;
    must(cusparseCreate(&sparse_handle));
    sparse.reset(sparse_handle, cusparseDestroy);
    follow_stream();

    const Index longest = std::max(V.rows, V.cols);
    numerator = zeros(longest * width);
    denominator = zeros(kl ? width : longest * width);
    gram = zeros(width * width);
    gram_parts = zeros(Index{most_slices} * width * width);
    ones = upload(context(), std::vector<float>(longest + most_slices, 1).data(),
                  longest + most_slices);
    if (kl) ratios = zeros(V.stored);
    w.rows = h.depth = static_cast<int>(V.rows);
    h.rows = w.depth = static_cast<int>(V.cols);
    for (Half* half : {&w, &h}) {
      half->factor = zeros((Index{half->rows} + most_slices) * width);  // for a last slice
      half->described = describe(half->factor.get(), half->rows, width);
      half->product = describe(numerator.get(), half->rows, width);
    }
    if (V.is_sparse()) transpose();
  }

  void follow_stream() const {
    must(cublasSetStream(blas.get(), context().stream()));
    must(cublasSetWorkspace(blas.get(), workspace.get(), workspace_bytes));
    must(cusparseSetStream(sparse.get(), context().stream()));
  }

  void transpose() {
    w.offsets = make_buffer<int>(context(), w.rows + 1);
    h.offsets = make_buffer<int>(context(), h.rows + 1);
    for_each(w.rows + 1, Narrow{static_cast<const Index*>(V.offsets.data), w.offsets.get()});
    w.indices = const_cast<int*>(static_cast<const int*>(V.indices.data));
    w.values = const_cast<float*>(V.values);
    transposed_indices = make_buffer<int>(context(), V.stored);
    transposed_values = make_buffer<float>(context(), V.stored);
    h.indices = transposed_indices.get();
    h.values = transposed_values.get();
    const auto convert = [&](auto function, auto last) {
      must(function(sparse.get(), w.rows, h.rows, static_cast<int>(V.stored), w.values,
                    w.offsets.get(), w.indices, h.values, h.offsets.get(), h.indices, CUDA_R_32F,
                    CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO, CUSPARSE_CSR2CSC_ALG1,
                    last));
    };
    std::size_t bytes = 0;
    convert(cusparseCsr2cscEx2_bufferSize, &bytes);
    convert(cusparseCsr2cscEx2, make_buffer<std::byte>(context(), bytes + 1).get());
  }

  template <class Function, class Last>
  void spmm(Function function, const Operation& operation, const Half& own, const Half& other,
            Last last) const {
    must(function(sparse.get(), plain, plain, &one, operation.matrix.get(), other.described.get(),
                  &zero, own.product.get(), CUDA_R_32F, operation.algorithm, last));
  }

  template <class Function, class Last>
  void sddmm(Function function, const Half& own, const Half& other, Last last) const {
    must(function(sparse.get(), plain, flipped, &one, own.described.get(), other.described.get(),
                  &zero, own.sample.matrix.get(), CUDA_R_32F, CUSPARSE_SDDMM_ALG_DEFAULT, last));
  }

  void choose_algorithms(Half& own, const Half& other) const {
    std::size_t bytes = 0;
    if (kl) {
      own.sample.matrix = own.describe_v(V.stored, ratios.get());
      sddmm(cusparseSDDMM_bufferSize, own, other, &bytes);
      own.sample.reserve(bytes);
      sddmm(cusparseSDDMM_preprocess, own, other, own.sample.buffer.get());
      sddmm(cusparseSDDMM, own, other, own.sample.buffer.get());
    }
    double best = INFINITY;
    for (const cusparseSpMMAlg_t algorithm : {CUSPARSE_SPMM_CSR_ALG2, CUSPARSE_SPMM_CSR_ALG3}) {
      Operation tried{own.describe_v(V.stored, kl ? ratios.get() : own.values), {}, algorithm};
      spmm(cusparseSpMM_bufferSize, tried, own, other, &bytes);
      tried.reserve(bytes);
      spmm(cusparseSpMM_preprocess, tried, own, other, tried.buffer.get());
      const double seconds =
          median_seconds([&] { spmm(cusparseSpMM, tried, own, other, tried.buffer.get()); });
      if (seconds < best) own.multiply = std::move(tried);
      best = std::min(best, seconds);
    }
  }

  // One product with so small an output may leave most of the GPU idle. Slices of the rows do not.
  void form_gram(const Half& of) const {
    const int each = static_cast<int>(divide_up(of.rows, of.gram_slices));
    const int entries = width * width;
    const float* F = of.factor.get();
    if (of.gram_slices == 1) {
      return must(cublasSgemm(blas.get(), CUBLAS_OP_N, CUBLAS_OP_T, width, width, of.rows, &one, F,
                              width, F, width, &zero, gram.get(), width));
    }
    must(cublasSgemmStridedBatched(blas.get(), CUBLAS_OP_N, CUBLAS_OP_T, width, width, each, &one,
                                   F, width, Index{each} * width, F, width, Index{each} * width,
                                   &zero, gram_parts.get(), width, entries, of.gram_slices));
    must(cublasSgemv(blas.get(), CUBLAS_OP_N, entries, of.gram_slices, &one, gram_parts.get(),
                     entries, ones.get(), 1, &zero, gram.get(), 1));
  }

  // Timed as a graph, since that is how it will run.
  [[nodiscard]] Graph record(const std::function<void()>& work) const {
    Graph recorded(context(), [&] {
      follow_stream();
      work();
    });
    follow_stream();
    if (!recorded.is_recorded()) throw DeviceError("the baseline's graph could not be recorded");
    return recorded;
  }

  [[nodiscard]] double seconds_in_graph(const std::function<void()>& work) const {
    work();
    const Graph recorded = record([&] {
      for (int repeat = 0; repeat < 3; ++repeat) work();
    });
    return median_seconds([&] { recorded.launch(context().stream()); }, 3);
  }

  void choose_gram_slices(Half& of) const {
    std::pair<double, int> best{INFINITY, 1};
    for (const int slices : {1, 16, 64, 256, most_slices}) {
      of.gram_slices = slices;
      best = std::min(best, {seconds_in_graph([&] { form_gram(of); }), slices});
    }
    of.gram_slices = best.second;
  }

  // Keeps a dense copy of V if cuBLAS then forms both products sooner.
  void try_dense_copy() {
    const auto both_products = [&] {
      multiply(w, h);
      multiply(h, w);
    };
    const double by_cusparse = seconds_in_graph(both_products);
    dense_copy = zeros(V.rows * V.cols);
    for_each(V.rows, ScatterRow{w.offsets.get(), w.indices, w.values, V.cols, dense_copy.get()});
    if (seconds_in_graph(both_products) > by_cusparse) dense_copy.reset();
  }

  void multiply(const Half& own, const Half& other) const {
    if (V.is_sparse() && !dense_copy) {
      return spmm(cusparseSpMM, own.multiply, own, other, own.multiply.buffer.get());
    }
    must(cublasSgemm(blas.get(), CUBLAS_OP_N, &own == &w ? CUBLAS_OP_N : CUBLAS_OP_T, width,
                     own.rows, own.depth, &one, other.factor.get(), width,
                     dense_copy ? dense_copy.get() : V.values, h.rows, &zero, numerator.get(),
                     width));
  }

  // To cuBLAS, each row-major matrix is its own transpose.
  void half_step(const Half& own, const Half& other) const {
    const float* G = other.factor.get();
    if (kl) {
      sddmm(cusparseSDDMM, own, other, own.sample.buffer.get());
      for_each(V.stored, DivideValues{own.values, ratios.get()});
      must(cublasSgemv(blas.get(), CUBLAS_OP_N, width, other.rows, &one, G, width, ones.get(), 1,
                       &zero, denominator.get(), 1));
    } else {
      form_gram(other);
      must(cublasSgemm(blas.get(), CUBLAS_OP_N, CUBLAS_OP_N, width, own.rows, width, &one,
                       gram.get(), width, own.factor.get(), width, &zero, denominator.get(),
                       width));
    }
    multiply(own, other);
    for_each(Index{own.rows} * width,
             MultiplyDivide{own.factor.get(), numerator.get(), denominator.get(), kl ? width : 0});
  }
};

Baseline::Baseline(const MatrixView<float>& V, Index k, bool kl)
    : state_(std::make_unique<State>(V, k, kl)) {}

Baseline::~Baseline() = default;

DenseView<float> Baseline::W() const {
  return {state_->w.factor.get(), state_->w.rows, state_->k, state_->width, 1, Memory::device};
}

DenseView<float> Baseline::H() const {
  return {state_->h.factor.get(), state_->k, state_->h.rows, 1, state_->width, Memory::device};
}

void Baseline::prepare() {
  State& state = *state_;
  if (state.V.is_sparse()) {
    state.choose_algorithms(state.w, state.h);
    state.choose_algorithms(state.h, state.w);
    const bool is_dense_enough = 50 * state.V.stored > state.V.rows * state.V.cols;
    if (is_dense_enough && !state.kl) state.try_dense_copy();
  }
  if (!state.kl) {
    state.choose_gram_slices(state.w);
    state.choose_gram_slices(state.h);
  }
  state.graph = state.record([&] {
    state.half_step(state.h, state.w);
    state.half_step(state.w, state.h);
  });
}

void Baseline::enqueue(int iterations) {
  for (int i = 0; i < iterations; ++i) state_->graph->launch(context().stream());
}

}  // namespace cunmf::gpu::bench

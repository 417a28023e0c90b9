#include "kernels/tiny/tiny.h"

#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/tiny/slab.cuh"

// Batches of very small matrices, which are bound by memory. A block takes many matrices and a
// thread 4x4 elements of one, summed in the same order as in the tiled kernel.
namespace tcmm::tiny {

constexpr int kSide = 4;

/// Small enough that an SM holds several blocks, some loading while others multiply.
constexpr int kTargetSharedBytes = 24 << 10;

struct Params {
  Product product;
  Divisor across;  ///< Threads along a matrix's columns
  Divisor down;
  Slab a;
  Slab b;
  Slab out;
  int matrices_per_block;
  int b_offset;
  int out_offset;
  bool stages_output;
};

/// A thread's rows and columns are spread out, so that its neighbours read neighbouring elements.
template <class Sum>
class Patch {
 public:
  /// Leaves the number of the matrix in `index`.
  TCMM_DEVICE Patch(const Params& params, uint32_t& index) : params_(params) {
    col_ = static_cast<int>(params.across.pop_digit(index));
    row_ = static_cast<int>(params.down.pop_digit(index));
  }

  template <class Offset, class T>
  TCMM_DEVICE void multiply(const T* a, const T* b) {
    const Product& product = params_.product;
    Offset a_rows[kSide];
    Offset b_rows[kSide];
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      a_rows[i] = min(row(i), product.a.rows - 1) * static_cast<Offset>(product.a.matrix.row_stride);
      b_rows[i] = min(col(i), product.b.rows - 1) * static_cast<Offset>(product.b.matrix.row_stride);
    }
#pragma unroll 2
    for (int k = 0; k < product.k; ++k) {
      Sum left[kSide];
      Sum right[kSide];
#pragma unroll
      for (int i = 0; i < kSide; ++i) {
        left[i] = static_cast<Sum>(a[a_rows[i]]);
        right[i] = static_cast<Sum>(b[b_rows[i]]);
      }
#pragma unroll
      for (int i = 0; i < kSide * kSide; ++i) sums_[i] = multiply_add(left[i / kSide], right[i % kSide], sums_[i]);
      a += static_cast<Offset>(product.a.matrix.col_stride);
      b += static_cast<Offset>(product.b.matrix.col_stride);
    }
  }

  template <class T>
  TCMM_DEVICE void stage(T* out) const {
    const Output& output = params_.product.output;
    const auto row_stride = static_cast<int>(output.matrix.row_stride);
    const auto col_stride = static_cast<int>(output.matrix.col_stride);
#pragma unroll
    for (int i = 0; i < kSide * kSide; ++i) {
      if (row(i / kSide) < output.m && col(i % kSide) < output.n) {
        out[row(i / kSide) * row_stride + col(i % kSide) * col_stride] = static_cast<T>(sums_[i]);
      }
    }
  }

  TCMM_DEVICE void finish(uint32_t matrix) const {
    const BatchIndex batch = params_.product.batch.index(matrix);
#pragma unroll 1
    for (int i = 0; i < kSide * kSide; ++i) {
      Sum sum[1];
      visit_bits<4>(i, [&](auto fixed) { sum[0] = sums_[fixed]; });
      finish_column(params_.product.output, {batch, row(i / kSide), col(i % kSide)}, sum);
    }
  }

 private:
  TCMM_DEVICE int row(int i) const { return row_ + i * static_cast<int>(params_.down.value()); }
  TCMM_DEVICE int col(int i) const { return col_ + i * static_cast<int>(params_.across.value()); }

  const Params& params_;
  int row_;
  int col_;
  Sum sums_[kSide * kSide] = {};
};

template <int kRow>
__global__ __launch_bounds__(kThreads, kConfigs[kRow].blocks_per_sm) void from_slabs(
    const __grid_constant__ Params params) {
  using Sum = SumOf<kConfigs[kRow].arithmetic>;
  extern __shared__ __align__(128) char shared[];
  const Product& product = params.product;
  const uint32_t first = blockIdx.x * params.matrices_per_block;
  const int count = min(params.matrices_per_block, static_cast<int>(product.batch.count() - first));

  wait_for_previous_kernel();
  let_next_kernel_start();
  params.a.load(product.a, first, count, shared);
  params.b.load(product.b, first, count, shared + params.b_offset);
  commit_async_copies();
  wait_for_async_copies<0>();
  __syncthreads();

  const uint32_t patches = count * params.down.value() * params.across.value();
  for (uint32_t index = threadIdx.x; index < patches; index += kThreads) {
    uint32_t matrix = index;
    Patch<Sum> patch(params, matrix);
    visit_element_type<Sum>(product.a.matrix.dtype, [&]<class T>(T) {
      patch.template multiply<int>(
          reinterpret_cast<const T*>(shared + matrix * params.a.shared_stride()),
          reinterpret_cast<const T*>(shared + params.b_offset + matrix * params.b.shared_stride()));
    });
    if (params.stages_output) {
      visit_element_type<Sum>(product.output.matrix.dtype, [&]<class T>(T) {
        patch.stage(reinterpret_cast<T*>(shared + params.out_offset + matrix * params.out.shared_stride()));
      });
    } else {
      patch.finish(first + matrix);
    }
  }
  if (!params.stages_output) return;
  __syncthreads();
  params.out.store(product.output.matrix, first, count, shared + params.out_offset);
}

/// For operands that are too large or too scattered to be copied as slabs.
template <int kRow>
__global__ __launch_bounds__(kThreads) void in_place(const __grid_constant__ Params params) {
  using Sum = SumOf<kConfigs[kRow].arithmetic>;
  const Product& product = params.product;
  uint32_t matrix = blockIdx.x * kThreads + threadIdx.x;
  Patch<Sum> patch(params, matrix);

  wait_for_previous_kernel();
  let_next_kernel_start();
  if (matrix >= product.batch.count()) return;
  const BatchIndex batch = product.batch.index(matrix);
  visit_element_type<Sum>(product.a.matrix.dtype, [&]<class T>(T) {
    patch.template multiply<int64_t>(elements<T>(product.a.matrix) + product.a.matrix.offset(batch),
                                     elements<T>(product.b.matrix) + product.b.matrix.offset(batch));
  });
  patch.finish(matrix);
}

namespace {

/// Fills in the slabs, and returns the shared memory that a block needs.
int lay_out_slabs(const Pass& pass, const Gpu& gpu, Params& params) {
  const Problem& problem = pass.problem;
  const int64_t elements = problem.m * problem.n;
  const bool dense = footprint(problem.out, problem.m, problem.n) == elements &&
                     problem.out.batch_stride[0] == elements;
  params.a = Slab(params.product.a.matrix, problem.m, problem.k);
  params.b = Slab(params.product.b.matrix, problem.n, problem.k);
  if (dense) params.out = Slab(problem.out, problem.m, problem.n);

  const int bytes_each = params.a.shared_stride() + params.b.shared_stride() + params.out.shared_stride();
  const int one_round = std::max<int>(kThreads / (params.down.value() * params.across.value()), 1);
  const int target = pass.choice.knobs[0] != 0 ? pass.choice.knobs[0] : kTargetSharedBytes;
  const int fitting = std::max(target / std::max(bytes_each, 1), 1);
  const auto spread = static_cast<int>(ceil_div(problem.batch.count(), gpu.sm_count));
  int count = std::min(fitting, round_up(spread, one_round));
  // Whole rounds keep every thread busy, and a multiple of 8 keeps every block's slabs aligned.
  if (count > one_round) count -= count % one_round;
  if (count > 8) count -= count % 8;

  params.matrices_per_block = count;
  params.b_offset = params.a.shared_bytes(count);
  params.out_offset = params.b_offset + params.b.shared_bytes(count);
  params.stages_output = dense && is_plain(problem.epilogue) &&
                         reinterpret_cast<uintptr_t>(problem.out.data) % kChunkBytes == 0 &&
                         count * elements * size_of(problem.out.dtype) % kChunkBytes == 0;
  return params.out_offset + (params.stages_output ? params.out.shared_bytes(count) : 0);
}

}  // namespace

void launch(const Pass& pass, const Product& product, const Queue& queue) {
  Params params{.product = product,
                .across = Divisor(ceil_div(product.output.n, kSide)),
                .down = Divisor(ceil_div(product.output.m, kSide))};
  const int64_t matrices = product.batch.count();
  visit_row<in_family<Family::Tiny>>(pass.choice.row, [&](auto row) {
    if (pass.task.slabs) {
      const int shared_bytes = lay_out_slabs(pass, queue.gpu, params);
      const Grid grid{ceil_div(matrices, params.matrices_per_block), kThreads, shared_bytes};
      tcmm::launch(from_slabs<row>, grid, params, queue);
    } else {
      const int64_t patches = matrices * params.down.value() * params.across.value();
      tcmm::launch(in_place<row>, {ceil_div(patches, kThreads), kThreads}, params, queue);
    }
  });
}

}  // namespace tcmm::tiny

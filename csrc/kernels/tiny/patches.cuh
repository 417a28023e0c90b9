#pragma once

#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/tiny/slab.cuh"

// Batches of very small matrices, which are bound by memory. A block takes many matrices and a
// thread 4x4 elements of one, summed in the same order as in the tiled kernel.
namespace tcmm::tiny {

constexpr int kSide = 4;

struct PatchParams {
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
  TCMM_DEVICE Patch(const PatchParams& params, uint32_t& index) : params_(params) {
    col_ = static_cast<int>(params.across.pop_digit(index));
    row_ = static_cast<int>(params.down.pop_digit(index));
  }

  template <class T>
  TCMM_DEVICE void multiply(const T* a, const T* b) {
    const Product& product = params_.product;
    int a_rows[kSide];
    int b_rows[kSide];
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      a_rows[i] = min(row(i), product.a.rows - 1) * static_cast<int>(product.a.matrix.row_stride);
      b_rows[i] = min(col(i), product.b.rows - 1) * static_cast<int>(product.b.matrix.row_stride);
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
      for (int i = 0; i < kSide * kSide; ++i)
        sums_[i] = multiply_add(left[i / kSide], right[i % kSide], sums_[i]);
      a += static_cast<int>(product.a.matrix.col_stride);
      b += static_cast<int>(product.b.matrix.col_stride);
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

  const PatchParams& params_;
  int row_;
  int col_;
  Sum sums_[kSide * kSide] = {};
};

template <int kRow>
__global__ __launch_bounds__(kThreads, kConfigs[kRow].blocks_per_sm) void from_slabs(
    const __grid_constant__ PatchParams params) {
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
      patch.multiply(
          reinterpret_cast<const T*>(shared + matrix * params.a.shared_stride()),
          reinterpret_cast<const T*>(shared + params.b_offset + matrix * params.b.shared_stride()));
    });
    if (params.stages_output) {
      visit_element_type<Sum>(product.output.matrix.dtype, [&]<class T>(T) {
        patch.stage(
            reinterpret_cast<T*>(shared + params.out_offset + matrix * params.out.shared_stride()));
      });
    } else {
      patch.finish(first + matrix);
    }
  }
  if (!params.stages_output) return;
  __syncthreads();
  params.out.store(product.output.matrix, first, count, shared + params.out_offset);
}

}  // namespace tcmm::tiny

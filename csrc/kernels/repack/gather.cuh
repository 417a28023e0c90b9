#pragma once

#include <algorithm>

#include "device/dependent_launch.cuh"
#include "kernels/repack/jobs.cuh"

// Reads an operand of any strides through shared memory, and hands each thread `Use::kWidth`
// consecutive elements of a row. Each kind of copy is a `Use`, which decides what to do with them.
namespace tcmm::repack {

constexpr int kGroup = 8;
constexpr int kTileK = 64;

template <class T>
constexpr int kTileRows = sizeof(T) >= 8 ? 32 : 64;

/// A thread should write 16 bytes at most, or each store of its warp would fill half of a sector.
template <class T>
constexpr int kWidthToStore = std::min<int>(kGroup, 16 / sizeof(T));

template <class T, int kWidth = kGroup>
struct alignas(std::min<size_t>(sizeof(T) * kWidth, 16)) Group {
  T value[kWidth];
};

struct Place {
  BatchIndex batch;
  int row;
  int k;
  bool inside;
};

template <class T, int kWidth>
TCMM_DEVICE void write(const Copy& copy, const Place& at, int plane,
                       const Group<T, kWidth>& group) {
  const Matrix& target = copy.target.matrix;
  const int64_t row = int64_t{plane} * copy.target.rows + at.row;
  if (at.inside)
    *reinterpret_cast<Group<T, kWidth>*>(elements<T>(target) + target.offset(at.batch, row, at.k)) =
        group;
}

template <class T>
struct Keep {
  using Element = T;
  static constexpr int kWidth = kWidthToStore<T>;

  static TCMM_DEVICE void use(const Copy& copy, const Place& at, const Group<T, kWidth>& group) {
    write(copy, at, 0, group);
  }
};

template <class T>
struct CutIntoLimbs {
  using Element = T;
  static constexpr int kWidth = kGroup;

  static TCMM_DEVICE void use(const Copy& copy, const Place& at, const Group<T>& group) {
#pragma unroll
    for (int limb = 0; limb < sizeof(T); ++limb) {
      Group<uint8_t> bytes;
#pragma unroll
      for (int i = 0; i < kGroup; ++i)
        bytes.value[i] = static_cast<uint8_t>(group.value[i] >> (8 * limb));
      write(copy, at, limb, bytes);
    }
  }
};

/// A row of complex numbers becomes two: dotted with the parts of another row, they give the real
/// and the imaginary part of the product.
struct ToRealForm {
  using Element = float2;
  static constexpr int kWidth = kWidthToStore<float2>;

  static TCMM_DEVICE void use(const Copy& copy, const Place& at,
                              const Group<float2, kWidth>& group) {
    Group<float2, kWidth> real;
    Group<float2, kWidth> imaginary;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      real.value[i] = {group.value[i].x, -group.value[i].y};
      imaginary.value[i] = {group.value[i].y, group.value[i].x};
    }
    write(copy, {at.batch, 2 * at.row, at.k, at.inside}, 0, real);
    write(copy, {at.batch, 2 * at.row + 1, at.k, at.inside}, 0, imaginary);
  }
};

template <class T>
Job gather_job(const Copy& copy) {
  const uint32_t across = ceil_div(copy.k, kTileK);
  const uint32_t down = ceil_div(copy.source.rows, kTileRows<T>);
  const auto tiles = static_cast<uint32_t>(copy.batch.count() * down * across);
  return {copy, Divisor(across), Divisor(down), tiles, tiles};
}

/// `ready()` runs before the first access to memory.
template <class Use, class Ready>
TCMM_DEVICE void gather_tile(const Job& job, uint32_t index, Ready ready) {
  using T = typename Use::Element;
  constexpr int kRows = kTileRows<T>;
  constexpr int kAcross = kTileK / Use::kWidth;
  constexpr int kPerThread = kRows * kTileK / kThreads;
  // A pitch of an odd number of words spreads both rows and columns over the banks.
  __shared__ T tile[kRows][kTileK + ceil_div(4, sizeof(T))];

  const Copy& copy = job.copy;
  const Matrix& matrix = copy.source.matrix;
  const int first_k = static_cast<int>(job.across.pop_digit(index)) * kTileK;
  const int first_row = static_cast<int>(job.down.pop_digit(index)) * kRows;
  const BatchIndex batch = copy.batch.index(index);
  const int thread = static_cast<int>(threadIdx.x);

  // Lanes run along the source's lines.
  const auto read = [&](int row, int k, int row_step, int k_step) {
    const T* source = elements<T>(matrix) + matrix.offset(batch, first_row + row, first_k + k);
    const int64_t step = row_step * matrix.row_stride + k_step * matrix.col_stride;
    const int rows_left = copy.source.rows - first_row - row;
    const int k_left = copy.k - first_k - k;
    T values[kPerThread];
#pragma unroll
    for (int i = 0; i < kPerThread; ++i, step_by(source, step)) {
      values[i] = i * row_step < rows_left && i * k_step < k_left ? *source : T{};
    }
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) tile[row + i * row_step][k + i * k_step] = values[i];
  };
  ready();
  if (copy.source.access.k_major) {
    read(thread / kTileK, thread % kTileK, kThreads / kTileK, 0);
  } else {
    read(thread % kRows, thread / kRows, 0, kThreads / kRows);
  }
  __syncthreads();

#pragma unroll
  for (int pass = 0; pass < kPerThread / Use::kWidth; ++pass) {
    const int row = (pass * kThreads + thread) / kAcross;
    const int k = thread % kAcross * Use::kWidth;
    Group<T, Use::kWidth> group;
#pragma unroll
    for (int i = 0; i < Use::kWidth; ++i) group.value[i] = tile[row][k + i];
    const bool inside = first_row + row < copy.source.rows && first_k + k < copy.k;
    Use::use(copy, {batch, first_row + row, first_k + k, inside}, group);
  }
}

template <class Use>
__global__ __launch_bounds__(kThreads) void gather(const __grid_constant__ Jobs jobs) {
  uint32_t index = 0;
  const Job& job = jobs.for_this_block(index);
  gather_tile<Use>(job, index, [] {
    wait_for_previous_kernel();
    let_next_kernel_start();
  });
}

}  // namespace tcmm::repack

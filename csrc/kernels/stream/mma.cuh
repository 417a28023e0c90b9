#pragma once

#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/slices.cuh"
#include "kernels/stream/warp_work.cuh"

// For thin float64 products, on tensor cores. Each warp has a tile of its own, and loads its
// fragments straight from global memory: a lane holds one element of eight rows by four terms, so
// either layout fills whole sectors. The instruction is a chain of multiply-adds in the order of K,
// so it rounds as the tiled kernel does.
namespace tcmm::stream {

constexpr int kFragmentRows = 8;

/// Lane 4g + t gives term t of row g of each operand, and accumulates row g of `left` times rows 2t
/// and 2t + 1 of `right`.
TCMM_DEVICE void multiply_fragments(double left, double right, double& first, double& second) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(first), "+d"(second)
      : "d"(left), "d"(right));
#else
  const int pair = lane_index() % kQuad * 2 * kQuad;
#pragma unroll 1
  for (int term = 0; term < kQuad; ++term) {
    const double factor = __shfl_sync(kAllLanes, left, term, kQuad);
    first = fma(factor, __shfl_sync(kAllLanes, right, pair + term), first);
    second = fma(factor, __shfl_sync(kAllLanes, right, pair + kQuad + term), second);
  }
#endif
}

/// A lane's share of `kCount` fragments of one operand, for `kDepth` instructions along K.
template <int kCount, int kDepth>
class Fragments {
 public:
  /// Rows past the last repeat it. They reach only elements that are not stored.
  TCMM_DEVICE Fragments(const Operand& operand, const BatchIndex& batch, int row, int k)
      : stride_(operand.matrix.col_stride) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      sources_[i] = elements<double>(operand.matrix) +
                    operand.matrix.offset(batch, min(row + i * kFragmentRows, operand.rows - 1), k);
    }
  }

  /// Loads zeros from `terms` on, and then moves on by `step` terms.
  TCMM_DEVICE void fetch(int terms, int step) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const double* source = sources_[i];
#pragma unroll
      for (int j = 0; j < kDepth; ++j, step_by(source, kQuad * stride_))
        values_[j][i] = load_if(j * kQuad < terms, source);
      step_by(sources_[i], step * stride_);
    }
  }

  TCMM_DEVICE double at(int depth, int fragment) const { return values_[depth][fragment]; }

 private:
  /// A warp asks for a quarter or a half of a cache line at a time, so L2 is told to fetch it all.
  static TCMM_DEVICE double load_if(bool wanted, const double* source) {
    double value = 0;
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.L2::128B.f64 %0, [%1]; }"
                 : "+d"(value)
                 : "l"(source), "r"(int{wanted}));
    return value;
  }

  const double* sources_[kCount];
  int64_t stride_;
  double values_[kDepth][kCount];
};

template <int kConfig>
__global__ __launch_bounds__(kThreads, kConfigs[kConfig].blocks_per_sm) void mma(
    const __grid_constant__ MmaParams params) {
  constexpr Tile kTile = kConfigs[kConfig].tile;
  constexpr int kDown = kTile.m / kFragmentRows;
  constexpr int kAcross = kTile.n / kFragmentRows;
  constexpr int kDepth = kTile.k / kQuad;
  const Gemm& gemm = params.gemm;
  const WarpWork work(params, kTile);

  // B is the instruction's left operand, so that neighbouring lanes store neighbouring columns. A's
  // rows are shuffled so that a lane's are evenly spaced.
  const int group = lane_index() / kQuad;
  const int term = lane_index() % kQuad;
  Fragments<kDown, kDepth> a(gemm.a, work.batch, work.row + group / 2 + group % 2 * kQuad,
                             work.first + term);
  Fragments<kAcross, kDepth> b(gemm.b, work.batch, work.col + group, work.first + term);

  wait_for_previous_kernel();
  let_next_kernel_start();
  double accum[kAcross * kDown * 2] = {};
#pragma unroll 1
  for (int k_left = work.terms(gemm); k_left > 0; k_left -= work.step) {
    a.fetch(k_left - term, work.step);
    b.fetch(k_left - term, work.step);
#pragma unroll
    for (int depth = 0; depth < kDepth; ++depth) {
#pragma unroll
      for (int i = 0; i < kAcross * kDown; ++i) {
        multiply_fragments(b.at(depth, i / kDown), a.at(depth, i % kDown), accum[2 * i],
                           accum[2 * i + 1]);
      }
    }
  }
  join_slices<kThreads>(accum, work.slice, work.slices, kWarpSize);
  if (!work.inside || work.slice != 0) return;
#pragma unroll 1
  for (int i = 0; i < kAcross; ++i) {
    double column[kDown * 2];
    visit_index<kAcross>(i, [&](auto fixed) {
#pragma unroll
      for (int j = 0; j < kDown * 2; ++j) column[j] = accum[fixed * kDown * 2 + j];
    });
    finish_column(gemm.output,
                  {.batch = work.batch,
                   .row = work.row + term,
                   .col = work.col + i * kFragmentRows + group,
                   .split = work.split,
                   .row_step = kQuad},
                  column);
  }
}

}  // namespace tcmm::stream

#pragma once

#include <cfloat>
#include <cmath>

#include "device/activation.cuh"
#include "device/chunk.cuh"
#include "device/dependent_launch.cuh"
#include "kernels/cross_entropy/rows.h"

// A block takes one row, and sweeps it twice: for the softmax's denominator, and for the slopes. In
// between it keeps as much of the row as fits in shared memory, so that DRAM is read only once.
namespace tcmm::cross_entropy {

constexpr int kMostThreads = 1024;
constexpr int kLoadsInFlight = 4;

/// Shared memory holds one value from each warp for each of three reductions, and then the row.
constexpr int kReductionBytes = 3 * kWarpSize * sizeof(float);

struct Params {
  Rows rows;
  int stashed_chunks;  ///< How many of a row's chunks stay in shared memory
};

/// Gives every thread the same result. Each call needs its own `slots`.
template <class Join>
TCMM_DEVICE float reduce_over_block(float value, float identity, float* slots, Join join) {
  value = join_over_lanes(value, join);
  if (lane_index() == 0) slots[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return join_over_lanes(lane_index() < blockDim.x / kWarpSize ? slots[lane_index()] : identity,
                         join);
}

template <class Element, bool kCapped>
class Row {
 public:
  TCMM_DEVICE Row(const Params& params, char* shared)
      : rows_(params.rows),
        logits_(start_in(rows_.logits)),
        slots_(reinterpret_cast<float*>(shared)),
        stash_(reinterpret_cast<Chunk*>(shared + kReductionBytes)),
        stashed_(params.stashed_chunks),
        inverse_cap_(kCapped ? 1 / rows_.softcap : 0) {}

  TCMM_DEVICE void run() {
    const int64_t target = rows_.targets[blockIdx.x];
    const bool is_ignored = target == rows_.ignore_index;
    const bool counts = !is_ignored && target >= 0 && target < rows_.classes;
    float loss = is_ignored ? 0 : NAN;
    if (counts) loss = find_loss(static_cast<int>(target));
    if (threadIdx.x == 0) rows_.losses[blockIdx.x] = loss;
    if (rows_.slopes.data == nullptr) return;
    if (counts) write_slopes(static_cast<int>(target));
    write_zeros_from(counts ? rows_.classes : 0);
  }

 private:
  static constexpr int kPerChunk = kChunkBytes / sizeof(Element);
  using Chunk = Run<Element, kPerChunk>;
  using Single = Run<Element, 1>;

  TCMM_DEVICE Element* start_in(const AlignedRows& matrix) const {
    return static_cast<Element*>(matrix.data) + blockIdx.x * matrix.pitch;
  }

  TCMM_DEVICE float capped(Element logit) const {
    const auto z = static_cast<float>(logit);
    return kCapped ? rows_.softcap * tanhf(z * inverse_cap_) : z;
  }

  /// Calls `use(run, first column)` for this thread's logits, which are the same in both sweeps. So
  /// no barrier guards the stash, or the logits that slopes overwrite.
  template <bool kIsFirst, class Use>
  TCMM_DEVICE void sweep(Use use) {
    const int chunks = rows_.classes / kPerChunk;
    const auto* source = reinterpret_cast<const Chunk*>(logits_);
    for (int first = threadIdx.x; first < chunks; first += kLoadsInFlight * blockDim.x) {
      Chunk loaded[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int chunk = first + i * blockDim.x;
        if (!kIsFirst && chunk < stashed_) {
          loaded[i] = stash_[chunk];
        } else if (chunk < chunks) {
          loaded[i] = source[chunk];
        }
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int chunk = first + i * blockDim.x;
        if (kIsFirst && chunk < stashed_) stash_[chunk] = loaded[i];
        if (chunk < chunks) use(loaded[i], chunk * kPerChunk);
      }
    }
    const int column = chunks * kPerChunk + threadIdx.x;
    if (column < rows_.classes) use(Single{{logits_[column]}}, column);
  }

  TCMM_DEVICE float find_loss(int target) {
    // Read before the first barrier, after which another thread may overwrite it.
    const float of_target = capped(logits_[target]);
    float peak = -FLT_MAX;  // Finite, so that a logit of -Inf adds 0 and not NaN
    float exponentials = 0;
    // The mean is taken about a logit, or an offset that they all share would round it away.
    const float centre = isfinite(of_target) ? of_target : 0;
    float total = 0;
    sweep</*kIsFirst=*/true>([&]<int kCount>(const Run<Element, kCount>& run, int /*column*/) {
      float z[kCount];
      const float old_peak = peak;
#pragma unroll
      for (int i = 0; i < kCount; ++i) peak = fmaxf(peak, z[i] = capped(run.values[i]));
      exponentials *= exp_approx(old_peak - peak);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        exponentials += exp_approx(z[i] - peak);
        total += z[i] - centre;
      }
    });

    const auto add = [](float a, float b) { return a + b; };
    peak_ = reduce_over_block(peak, -FLT_MAX, slots_, [](float a, float b) { return fmaxf(a, b); });
    denominator_ =
        reduce_over_block(exponentials * exp_approx(peak - peak_), 0, slots_ + kWarpSize, add);
    // The peak is subtracted before the logarithm is added, or large logits would round it away.
    float gap = peak_ - of_target;
    if (rows_.smoothing > 0) {
      const float mean = reduce_over_block(total, 0, slots_ + 2 * kWarpSize, add) / rows_.classes;
      gap = (1 - rows_.smoothing) * gap + rows_.smoothing * (peak_ - centre - mean);
    }
    return gap + logf(denominator_);
  }

  TCMM_DEVICE void write_slopes(int target) {
    const float factor = rows_.slope_scale / denominator_;
    const float q_elsewhere = rows_.slope_scale * rows_.smoothing / rows_.classes;
    const float q_at_target = rows_.slope_scale * (1 - rows_.smoothing) + q_elsewhere;
    Element* slopes = start_in(rows_.slopes);
    sweep</*kIsFirst=*/false>([&]<int kCount>(Run<Element, kCount> run, int column) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const float z = capped(run.values[i]);
        const float q = i == target - column ? q_at_target : q_elsewhere;
        float slope = fmaf(exp_approx(z - peak_), factor, -q);
        if constexpr (kCapped) slope *= 1 - (z * inverse_cap_) * (z * inverse_cap_);
        run.values[i] = Element(slope);
      }
      *reinterpret_cast<Run<Element, kCount>*>(slopes + column) = run;
    });
  }

  TCMM_DEVICE void write_zeros_from(int column) const {
    Element* slopes = start_in(rows_.slopes);
    const int first_chunk = ceil_div(column, kPerChunk);
    if (column + threadIdx.x < first_chunk * kPerChunk) slopes[column + threadIdx.x] = Element(0.f);
    const auto chunks = static_cast<int>(rows_.slopes.pitch / kPerChunk);
    for (int chunk = first_chunk + threadIdx.x; chunk < chunks; chunk += blockDim.x)
      reinterpret_cast<uint4*>(slopes)[chunk] = {};
  }

  const Rows& rows_;
  const Element* logits_;
  float* slots_;
  Chunk* stash_;
  int stashed_;
  float inverse_cap_;
  float peak_ = 0;
  float denominator_ = 0;  ///< The sum of exp(z - peak)
};

template <class Element, bool kCapped>
__global__ __launch_bounds__(kMostThreads) void kernel(const __grid_constant__ Params params) {
  extern __shared__ __align__(kChunkBytes) char shared[];
  wait_for_previous_kernel();
  Row<Element, kCapped>(params, shared).run();
}

}  // namespace tcmm::cross_entropy

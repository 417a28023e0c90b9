// A warp takes a row in each of these kernels.
#include <cfloat>
#include <cmath>

#include "device/chunk.cuh"
#include "device/dependent_launch.cuh"
#include "kernels/cross_entropy/cross_entropy.h"

namespace tcmm::cross_entropy {

constexpr int kRowsPerBlock = 8;
constexpr int kThreads = kRowsPerBlock * kWarpSize;

using Element = __nv_bfloat16;

TCMM_DEVICE int64_t own_row() { return int64_t{blockIdx.x} * kRowsPerBlock + warp_index(); }

__global__ __launch_bounds__(kThreads) void find_target_logits(
    const __grid_constant__ TargetLogits job) {
  wait_for_previous_kernel();
  const int64_t row = own_row();
  if (row >= job.count) return;
  const auto at = [](const Matrix& matrix, int64_t i, int64_t j) {
    return float{static_cast<const Element*>(matrix.data)[matrix.offset({}, i, j)]};
  };

  const int64_t target = job.targets[row];
  const bool is_ignored = target == job.ignore_index;
  // An infinite shift makes every exponential 0.
  Exponentials::Row result{.shift = is_ignored ? INFINITY : NAN, .skipped = -1};
  if (!is_ignored && target >= 0 && target < job.classes) {
    float sum = 0;
#pragma unroll 8
    for (int k = lane_index(); k < job.width; k += kWarpSize)
      sum = fmaf(at(job.x, row, k), at(job.weight, k, target), sum);
    const float bias = job.bias.present() ? at(job.bias, 0, target) : 0;
    result = {sum_over_lanes(sum) + bias, static_cast<int>(target)};
  }
  if (lane_index() == 0) job.rows[row] = result;
}

class TiledRow {
 public:
  TCMM_DEVICE TiledRow(const TileSums& job, int64_t row)
      : job_(job),
        row_(row),
        slopes_(static_cast<Element*>(job.slopes.data) + row * job.slopes.pitch) {}

  TCMM_DEVICE void finish() const {
    const auto [of_target, target] = job_.rows[row_];
    if (target < 0) return write(isnan(of_target) ? NAN : 0, 0);

    const auto [shift, others] = add_up();
    if (shift > of_target) move_tiles_to(shift);
    if (lane_index() == 0) slopes_[target] = Element(-others);
    write(shift - of_target + log1pf(others + expm1f(of_target - shift)),
          1 / (others + expf(of_target - shift)));
  }

 private:
  TCMM_DEVICE const Exponentials::TileSum& tile(int index) const {
    return job_.tile_sums[index * job_.count + row_];
  }

  /// The row's sum, under the largest of its tiles' shifts.
  TCMM_DEVICE Exponentials::TileSum add_up() const {
    const auto tiles = static_cast<int>(ceil_div(job_.classes, Exponentials::kTileColumns));
    float shift = -FLT_MAX;
    float sum = 0;
#pragma unroll 4
    for (int index = lane_index(); index < tiles; index += kWarpSize) {
      const Exponentials::TileSum part = tile(index);
      const float larger = fmaxf(shift, part.shift);
      sum = sum * expf(shift - larger) + part.sum * expf(part.shift - larger);
      shift = larger;
    }
    const float largest = max_over_lanes(shift);
    return {largest, sum_over_lanes(sum * expf(shift - largest))};
  }

  /// Only a row whose loss is in the dozens needs this pass.
  TCMM_DEVICE void move_tiles_to(float shift) const {
    constexpr int kPerChunk = kChunkBytes / sizeof(Element);
    auto* chunks = reinterpret_cast<Run<Element, kPerChunk>*>(slopes_);
#pragma unroll 2
    for (int index = lane_index(); index * kPerChunk < job_.classes; index += kWarpSize) {
      // The whole factor could underflow where the result does not.
      const float root =
          expf((tile(index * kPerChunk / Exponentials::kTileColumns).shift - shift) / 2);
      auto chunk = chunks[index];
#pragma unroll
      for (Element& value : chunk.values) value = Element(float{value} * root * root);
      chunks[index] = chunk;
    }
    __syncwarp();
  }

  TCMM_DEVICE void write(float loss, float factor) const {
    static_assert(kFactorTerms == 2);
    if (lane_index() == 0) job_.losses[row_] = loss;
    const Element leading(factor);
    const auto last = static_cast<int>(job_.slopes.pitch) - 1;
    for (int col = job_.classes + lane_index(); col <= last; col += kWarpSize)
      slopes_[col] = col == last ? leading : Element(col == last - 1 ? factor - float{leading} : 0);
  }

  const TileSums& job_;
  int64_t row_;
  Element* slopes_;
};

__global__ __launch_bounds__(kThreads) void add_tile_sums(const __grid_constant__ TileSums job) {
  wait_for_previous_kernel();
  if (const int64_t row = own_row(); row < job.count) TiledRow(job, row).finish();
}

void launch(const TargetLogits& job, const Queue& queue) {
  tcmm::launch(find_target_logits, {ceil_div(job.count, kRowsPerBlock), kThreads}, job, queue);
}

void launch(const TileSums& job, const Queue& queue) {
  tcmm::launch(add_tile_sums, {ceil_div(job.count, kRowsPerBlock), kThreads}, job, queue);
}

}  // namespace tcmm::cross_entropy

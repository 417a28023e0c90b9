#include "kernels/tiled/repair.h"

#include <algorithm>

#include "device/dependent_launch.cuh"
#include "kernels/tiled/ordered_dot.cuh"
#include "kernels/tiled/sweep.cuh"

// Every way of repairing an element adds its terms in the order of K, so its bits do not depend on
// how many of its neighbours are doubtful.
namespace tcmm::tiled {
namespace {

/// A block repairs a patch: a whole tile of the record, or a part of one when the tiles that are
/// left are too few to fill the GPU.
constexpr int kWhole = config_named("tiled_128x128");
constexpr int kPart = config_named("tiled_32x64");
constexpr int kThreads = kConfigs[kWhole].subtiles();
constexpr int kBlocksPerSm = kConfigs[kWhole].blocks_per_sm;
static_assert(kConfigs[kPart].subtiles() == kThreads);
static_assert(kStripRows == Doubts::kStripRows && kStripColumns == Doubts::kStripColumns);

template <int kConfig>
constexpr int kArea = kConfigs[kConfig].tile.m * kConfigs[kConfig].tile.n;

template <int kConfig>
constexpr int kPatchesPerTile = Doubts::kTileSide * Doubts::kTileSide / kArea<kConfig>;

/// Up to this many elements of a patch are quicker to compute one by one.
template <int kConfig>
constexpr int kFew = Doubts::kFewInTile / kPatchesPerTile<kConfig>;

struct Repair {
  Gemm gemm;  ///< With the operands that the pieces were cut from
  Doubts doubts;
};

struct Shared {
  alignas(16) char stages[std::max(shared_bytes(kConfigs[kWhole]), shared_bytes(kConfigs[kPart]))];
  Doubts::Mask mask;            ///< The patch's part of its tile's, from the patch's corner
  uchar2 places[kFew<kWhole>];  ///< The row and column of each element, if they are few
  int count;
  uint32_t next_item;
};

/// Zeros pad K by different amounts in each way, and adding one turns -0 into 0. So all do that.
TCMM_DEVICE float with_plain_zero(float sum) { return __fadd_rn(sum, 0); }

/// Fills in the mask, the count and the places of the patch whose corner is `at`.
template <int kConfig>
TCMM_DEVICE void read_record(const Doubts& doubts, uint32_t tile, const Position& at,
                             Shared& shared) {
  constexpr Tile kTile = kConfigs[kConfig].tile;
  const uint32_t strips = doubts.summaries[tile].strips;
#pragma unroll
  for (int first = 0; first < kArea<kConfig> / kStripRows; first += kThreads) {
    const int strip = (first + threadIdx.x) / kTile.n;
    const int col = (first + threadIdx.x) % kTile.n;
    const uint32_t tile_row = at.row % Doubts::kTileSide + strip * kStripRows;
    const uint32_t tile_col = at.col % Doubts::kTileSide + col;
    const bool is_written = (strips & Doubts::strip_bit(tile_row, tile_col)) != 0;
    shared.mask[strip][col] = is_written ? doubts.masks[tile][tile_row / kStripRows][tile_col] : 0;
  }
#pragma unroll 1
  for (int word = threadIdx.x; word < kArea<kConfig> / kStripRows; word += kThreads) {
    uint32_t rows = shared.mask[word / kTile.n][word % kTile.n];
    if (rows == 0) continue;
    for (int index = atomicAdd(&shared.count, __popc(rows)); rows != 0 && index < kFew<kConfig>;
         rows &= rows - 1) {
      shared.places[index++] =
          make_uchar2(word / kTile.n * kStripRows + __ffs(rows) - 1, word % kTile.n);
    }
  }
}

TCMM_DEVICE void repair_one_by_one(const Gemm& gemm, const Position& at, const Shared& shared) {
#pragma unroll 1
  for (int first = 0; first < shared.count; first += kThreads) {
    int lanes = kWarpSize;
    while (lanes > 1 && lanes * (shared.count - first) > kThreads) lanes /= 2;
    const int index = first + threadIdx.x / lanes;
    const bool wanted = index < shared.count;
    if (!__any_sync(kAllLanes, wanted)) break;
    const uchar2 place = shared.places[wanted ? index : 0];
    const Position mine{at.batch, at.row + place.x, at.col + place.y};
    float sum[] = {with_plain_zero(ordered_dot(gemm, mine, lanes, wanted))};
    if (wanted && threadIdx.x % lanes == 0) finish_column(gemm.output, mine, sum);
  }
}

template <int kConfig>
TCMM_DEVICE void repair_together(const Gemm& gemm, const Position& at, Shared& shared) {
  ThreadTile<float, kConfig> accum;
  sweep(accum, gemm, at, 0, gemm.k, shared.stages, [] {});
  accum.drain(at, shared.stages, [&](const Position& mine, auto& sums) {
    const uint32_t rows = shared.mask[(mine.row - at.row) / kStripRows][mine.col - at.col];
#pragma unroll
    for (float& sum : sums) sum = with_plain_zero(sum);
    if (rows != 0) finish_column(gemm.output, mine, sums, ~rows);
  });
}

/// `item` counts patches of this size from the start of the list.
template <int kConfig>
TCMM_DEVICE void repair_patch(const Repair& step, uint32_t item, Shared& shared) {
  constexpr Tile kTile = kConfigs[kConfig].tile;
  constexpr int kAcross = Doubts::kTileSide / kTile.n;
  const Doubts& doubts = step.doubts;
  const uint32_t tile = doubts.list[item / kPatchesPerTile<kConfig>];
  const int patch = item % kPatchesPerTile<kConfig>;
  uint32_t index = tile;
  const int col = doubts.across.pop_digit(index) * Doubts::kTileSide + patch % kAcross * kTile.n;
  const int row = doubts.down.pop_digit(index) * Doubts::kTileSide + patch / kAcross * kTile.m;
  const Position at{step.gemm.batch.index(index), row, col};

  if (threadIdx.x == 0) shared.count = 0;
  __syncthreads();
  read_record<kConfig>(doubts, tile, at, shared);
  __syncthreads();
  if (shared.count > kFew<kConfig>) {
    repair_together<kConfig>(step.gemm, at, shared);
  } else {
    repair_one_by_one(step.gemm, at, shared);
  }
}

__global__ __launch_bounds__(kThreads,
                             kBlocksPerSm) void repair_kernel(const __grid_constant__ Repair step) {
  __shared__ Shared shared;
  wait_for_previous_kernel();
  let_next_kernel_start();
  Doubts::Counters& counters = *step.doubts.counters;
  const uint32_t listed = counters.listed;
  const uint32_t last_wave = listed % gridDim.x;
  const uint32_t in_parts = last_wave < gridDim.x * 2 / 5 ? last_wave : 0;
  const uint32_t whole = listed - in_parts;

  // Patches differ in cost, so after its first a block claims whichever is next.
#pragma unroll 1
  for (uint32_t item = blockIdx.x; item < whole + in_parts * kPatchesPerTile<kPart>;) {
    if (item < whole) {
      repair_patch<kWhole>(step, item, shared);
    } else {
      repair_patch<kPart>(step, whole * kPatchesPerTile<kPart> + item - whole, shared);
    }
    if (threadIdx.x == 0) shared.next_item = gridDim.x + atomicAdd(&counters.claimed, 1);
    __syncthreads();
    item = shared.next_item;
  }
}

}  // namespace

void repair(const Steps& steps, const Queue& queue) {
  Repair step{steps.gemm, steps.doubts};
  step.gemm.a = steps.a_copy.source;
  step.gemm.b = steps.b_copy.source;
  const int64_t blocks = std::min(int64_t{step.doubts.tiles} * kPatchesPerTile<kPart>,
                                  int64_t{queue.gpu.sm_count} * kBlocksPerSm);
  tcmm::launch(repair_kernel, {blocks, kThreads}, step, queue);
}

}  // namespace tcmm::tiled

#include "kernels/groups/groups.h"

#include "device/chunk.cuh"
#include "device/dependent_launch.cuh"
#include "device/scan.cuh"

// Bad offsets trip an assertion in every build. It cannot be in the GEMM, where a call would make
// ptxas ignore setmaxnreg.
#undef NDEBUG
#include <cassert>

namespace tcmm::groups {

constexpr int kThreads = 256;

/// A running sum over the block's threads, which goes on from one call to the next.
class BlockScan {
 public:
  /// Returns the sum of all earlier values.
  TCMM_DEVICE int add(int value) {
    __shared__ int of_warp[kThreads / kWarpSize];
    const int in_warp = scan_over_lanes(value);
    __syncthreads();
    if (lane_index() == kWarpSize - 1) of_warp[threadIdx.x / kWarpSize] = in_warp;
    __syncthreads();
    int before = total_ + in_warp - value;
#pragma unroll
    for (int warp = 0; warp < kThreads / kWarpSize; ++warp) {
      if (warp < threadIdx.x / kWarpSize) before += of_warp[warp];
      total_ += of_warp[warp];
    }
    return before;
  }

  TCMM_DEVICE int total() const { return total_; }

 private:
  int total_ = 0;
};

/// Empty for a group past the last.
TCMM_DEVICE GroupSpan span_of(const Groups& groups, int group) {
  if (group >= groups.count) return {};
  const int start = group == 0 ? 0 : groups.ends[(group - 1) * groups.stride];
  return {group, start, groups.ends[group * groups.stride]};
}

/// A group this many times the mean goes first, or the GPU would wait for its long tiles at the
/// end. The rest stay unsorted, so that groups bound by memory overlap those bound by arithmetic.
constexpr int kLongGroup = 3;

TCMM_DEVICE void write_table(const Groups& groups, const GroupTable& table) {
  const GroupedSchedule& schedule = table.schedule;
  BlockScan scan;
  for (int first = 0; first < groups.count; first += kThreads) {
    GroupSpan span = span_of(groups, first + static_cast<int>(threadIdx.x));
    const bool is_valid = 0 <= span.start && span.start <= span.end && span.end <= groups.length;
    // No thread writes to the table unless all sizes are good, so it cannot overflow.
    if (__syncthreads_or(!is_valid)) {
      assert(is_valid && "tcmm: offs must not fall, be negative or exceed the ragged dimension");
      return;
    }
    const int size = span.end - span.start;
    int entries = span.group < 0 ? 0 : 1;
    if (groups.ragged == Ragged::M) {
      entries = schedule.entries_for(size);
      span.first_entry = scan.add(entries);
    } else {
      const bool is_long = int64_t{size} * groups.count > int64_t{kLongGroup} * groups.length;
      const int long_before = scan.add(is_long ? 1 : 0);
      span.first_entry = is_long ? long_before : groups.count - 1 - (span.group - long_before);
    }
    for (int entry = 0; entry < entries; ++entry) table.spans[span.first_entry + entry] = span;
  }
  if (groups.ragged == Ragged::M) {
    for (int entry = scan.total() + threadIdx.x; entry < schedule.entries(); entry += kThreads)
      table.spans[entry] = {};
  }
  if (threadIdx.x == 0) *table.items_taken = 0;
}

__global__ __launch_bounds__(kThreads) void kernel(const __grid_constant__ GroupSetup setup) {
  const Groups& groups = setup.groups;
  let_next_kernel_start();  // So that the GEMM sets up while this waits
  wait_for_previous_kernel();
  const int64_t last_end = max(span_of(groups, groups.count - 1).end, 0);
  if (blockIdx.x == 0) write_table(groups, setup.table);
  for (const GroupSetup::Rows& rows : setup.outputs) {
    const int64_t row_chunks = rows.row_bytes / kChunkBytes;
    for (int64_t chunk = last_end * row_chunks + blockIdx.x * kThreads + threadIdx.x;
         chunk < groups.length * row_chunks; chunk += gridDim.x * kThreads) {
      static_cast<uint4*>(rows.data)[chunk] = {};
    }
  }
}

void launch(const GroupSetup& setup, const Queue& queue) {
  constexpr int64_t kBytesPerBlock = 128 << 10;
  const int64_t bytes = setup.groups.length * setup.outputs[0].row_bytes;
  // Blocks that start early crowd onto the first free SMs, so fewer would leave most SMs idle.
  const int64_t blocks = std::clamp<int64_t>(bytes / kBytesPerBlock, 1, 4 * queue.gpu.sm_count);
  tcmm::launch(kernel, {blocks, kThreads}, setup, queue);
}

}  // namespace tcmm::groups

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/gpu.h"
#include "plan/choice.h"

// How many blocks an SM and the GPU hold.
namespace tcmm {

/// The shared memory that CUDA reserves for each block.
constexpr int kSystemBytes = 1024;

constexpr int shared_budget(const Gpu& gpu, int blocks_per_sm) {
  return (gpu.shared_bytes_per_block + kSystemBytes) / blocks_per_sm - kSystemBytes;
}

constexpr int blocks_that_fit(const Gpu& gpu, int shared_bytes) {
  return (gpu.shared_bytes_per_block + kSystemBytes) / (shared_bytes + kSystemBytes);
}

/// A cluster must lie within one GPC, so large clusters leave some SMs of each GPC unused. The
/// table gives the usable SMs out of an H100's 132, and is scaled for other GPUs.
constexpr int usable_sms(const Choice& choice, const Gpu& gpu) {
  constexpr std::array kOf132ByClusterSize{0, 132, 132, 117, 120, 110, 102, 105, 120};
  const int size = choice.cluster_size();
  const int of_132 = kOf132ByClusterSize[size > 2 && choice.blocks_per_sm > 1 ? 4 : size];
  return std::max(gpu.sm_count * of_132 / 132, 1);
}

/// The blocks that the GPU holds at once, in whole clusters.
constexpr int resident_blocks(const Choice& choice, const Gpu& gpu) {
  const int cluster = choice.cluster_size();
  return std::max(usable_sms(choice, gpu) * choice.blocks_per_sm / cluster, 1) * cluster;
}

/// Whether the next kernel's blocks can become resident, and set up, while this one runs.
constexpr bool leaves_room_for_next_kernel(int64_t items, int sms, bool sm_has_room) {
  return sm_has_room || 2 * items <= sms;
}

/// Pads a block's shared memory so that an SM holds no more blocks than were planned. Blocks that
/// start early would otherwise crowd onto the first SMs to fall free, and leave others idle.
constexpr int limit_occupancy(int shared_bytes, const Choice& choice, const Gpu& gpu) {
  if (choice.blocks_per_sm >= choice.config().blocks_per_sm) return shared_bytes;
  return std::max(shared_bytes, shared_budget(gpu, choice.blocks_per_sm + 1) + kSystemBytes);
}

}  // namespace tcmm

#pragma once

#include "kernels/wgmma/consumer.cuh"
#include "kernels/wgmma/parts.cuh"

// Hopper's warp-specialised GEMM. Producer warps load tiles into a ring of stages in shared memory,
// and up to three consumer warpgroups multiply and store them. Blocks are persistent, and never
// wait for a block outside their own cluster.
namespace tcmm::wgmma {

constexpr int kProducerRegisters = 24;

/// An SM has 512 x 128 registers, so the per-thread limits of its warpgroups may add up to 512.
/// setmaxnreg changes a limit in steps of 8.
template <class C>
constexpr int kConsumerRegisters = (512 - kProducerRegisters) / (C::kConsumerWarps / 4) / 8 * 8;

template <int kConfig, Features kFeatures>
__global__ void __launch_bounds__((KernelTraits<kConfig, kFeatures>::kThreads),
                                  (KernelTraits<kConfig, kFeatures>::kBlocksPerSm))
    kernel(const __grid_constant__ Params params) {
  using C = KernelTraits<kConfig, kFeatures>;
  extern __shared__ __align__(1024) char shared[];
  // The shuffle keeps the compiler from recomputing the address in every loop.
  const Barriers barriers{__shfl_sync(kAllLanes, shared_address(shared), 0)};
  const int warp = warp_index();
  if (!C::kWritesHalves && params.condition.present()) {
    wait_for_previous_kernel();
    if (!params.condition.holds()) return;
  }

  if (warp >= C::kConsumerWarps) {
    if constexpr (C::kMovesRegisters) lower_register_limit<kProducerRegisters>();
    const Ring ring(barriers.shared, params);
    LoaderOf<C>::produce(params, ring, warp - C::kConsumerWarps);
    __syncwarp();
    // The barrier in reduce_over_cluster counts every thread of the cluster.
    if (C::splits_in_cluster(params)) sync_cluster();
  } else {
    if (elect_one()) barriers.init<C>(params, warp);
    Barriers::wait_until_ready(params.multicast_blocks);
    if constexpr (C::kMovesRegisters) raise_register_limit<kConsumerRegisters<C>>();
    // Kept from before setmaxnreg, the index would be spilled by the widest fp8 tiles.
    constexpr bool kIsFp8 = C::kMath == Math::Fp8 || C::kMath == Math::Fp8Fast;
    Consumer<C>(params, barriers, shared, kIsFp8 ? warp_index() : warp).run();
  }
}

template <int kShard>
constexpr bool in_shard(const Config& config) {
  return config.family == Family::Wgmma && !config.grouped &&
         shard_of(&config - kConfigs.data()) == kShard;
}

template <int kConfig, Features kFeatures>
struct Specialisation {};

/// Instantiates `kernel_of` for each specialisation of each wanted configuration, and returns one.
template <bool (*kWanted)(const Config&), class KernelOf>
Kernel find_kernel(int config_index, int specialisation, KernelOf kernel_of) {
  Kernel found = nullptr;
  visit_config<kWanted>(config_index, [&]<int kConfig>(std::integral_constant<int, kConfig>) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      const Kernel kernels[] = {kernel_of(
          Specialisation<kConfig, Specialisations(kConfigs[kConfig]).begin()[kIndex]>{})...};
      found = kernels[specialisation];
    }(std::make_integer_sequence<int, Specialisations(kConfigs[kConfig]).size()>{});
  });
  return found;
}

template <int kShard>
Kernel kernel_of_shard(int config_index, int specialisation) {
  return find_kernel<in_shard<kShard>>(
      config_index, specialisation,
      []<int kConfig, Features kFeatures>(Specialisation<kConfig, kFeatures>) -> Kernel {
        return kernel<kConfig, kFeatures>;
      });
}

}  // namespace tcmm::wgmma

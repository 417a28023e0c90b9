#include "kernels/wgmma/grouped/consumer.cuh"
#include "kernels/wgmma/grouped/producer.cuh"
#include "kernels/wgmma/kernel.cuh"
#include "kernels/wgmma/store/fitted.cuh"

namespace tcmm::wgmma {

/// The roles of `kernel`, with tiles that come from a queue.
template <int kConfig, Features kFeatures>
__global__ void __launch_bounds__((KernelTraits<kConfig, kFeatures>::kThreads), 1)
    grouped_kernel(const __grid_constant__ Params params) {
  using C = KernelTraits<kConfig, kFeatures>;
  extern __shared__ __align__(1024) char shared[];
  const Barriers barriers{__shfl_sync(kAllLanes, shared_address(shared), 0)};
  const int warp = warp_index();
  if (warp >= C::kConsumerWarps) {
    lower_register_limit<kProducerRegisters>();
    return GroupedProducer<C>::run(params, barriers.shared, warp - C::kConsumerWarps);
  }
  if (elect_one()) {
    WorkQueue::init_barriers<C>(params, barriers, warp);
    barriers.init<C>(params, warp);
  }
  Barriers::wait_until_ready(params.multicast_blocks);
  raise_register_limit<kConsumerRegisters<C>>();
  consume_groups<C>(params, barriers, shared, warp);
}

constexpr bool is_grouped(const Config& config) {
  return config.family == Family::Wgmma && config.grouped;
}

Kernel grouped_kernel_of(int config_index, int specialisation) {
  return find_kernel<is_grouped>(
      config_index, specialisation,
      []<int kConfig, Features kFeatures>(Specialisation<kConfig, kFeatures>) -> Kernel {
        return grouped_kernel<kConfig, kFeatures>;
      });
}

}  // namespace tcmm::wgmma

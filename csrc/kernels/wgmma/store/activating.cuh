#pragma once

#include "kernels/wgmma/store/activation_store.cuh"
#include "kernels/wgmma/store/general.cuh"

namespace tcmm::wgmma {

/// alpha, a bias and an activation in registers. Any other epilogue takes the general store.
template <class C>
class TileStore<Store::Activating, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : params_(params), staging_(staging), fast_(params, staging) {}

  TCMM_DEVICE void prepare(const Position& at) { fast_.fetch_bias(at); }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    if (C::store_path(params_) != StorePath::General) return store_from_registers(accum, at);
    store_by_strips<C>(accum, params_, staging_.address(params_), at);
  }

  TCMM_DEVICE void drain() { fast_.drain(); }

 private:
  TCMM_DEVICE void store_from_registers(typename C::Accumulators& accum, const Position& at) {
    const Output& output = params_.gemm.output;
    if (at.row >= output.m) return;
    fast_.scale_and_add(accum, at);
    fast_.for_each_row_block(accum, at, [&](float* values, const Box& origin) {
      if (C::kMayActivate && output.epilogue.preactivation.present())
        fast_.keep(kPreactivation, values, origin);
      fast_.activate_and_write(C::kMayActivate ? output.epilogue.activation : Activation::None,
                               values, origin,
                               [](float activated, const float* /*value*/) { return activated; });
    });
  }

  const Params& params_;
  Staging staging_;
  ActivationStore<C> fast_;
};

}  // namespace tcmm::wgmma

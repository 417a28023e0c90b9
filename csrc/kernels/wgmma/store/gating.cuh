#pragma once

#include "kernels/wgmma/store/activation_store.cuh"

namespace tcmm::wgmma {

/// activation(gate) * up in registers. The left half of the tile is the gate and the right half is
/// `up`, so a thread holds both factors. The planner sends no other epilogue here.
template <class C>
class TileStore<Store::Gating, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : params_(params), fast_(params, staging) {}

  TCMM_DEVICE void prepare(const Position& at) { fast_.fetch_bias(at); }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    const Output& output = params_.gemm.output;
    if (at.row >= output.m) return;
    fast_.scale_and_add(accum, at);
    fast_.for_each_row_block(accum, at, [&](float* gates, const Box& origin) {
      if (output.epilogue.preactivation.present()) fast_.keep(kPreactivation, gates, origin);
      if (params_.keeps_up_product) fast_.keep(kUpProduct, gates + kToUp, origin);
      fast_.activate_and_write(
          output.epilogue.activation, gates, origin,
          [](float activated, const float* gate) { return multiply(activated, gate[kToUp]); });
    });
  }

  TCMM_DEVICE void drain() { fast_.drain(); }

 private:
  static constexpr int kToUp = ActivationStore<C>::kValues;

  const Params& params_;
  ActivationStore<C> fast_;
};

}  // namespace tcmm::wgmma

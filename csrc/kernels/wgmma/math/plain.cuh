#pragma once

#include "kernels/wgmma/math/stage_reader.cuh"

namespace tcmm::wgmma {

/// The last K tiles, during which a store prefetches. This many outlast a read from DRAM, but leave
/// L2 no time to evict it.
constexpr int kClosingTiles = 10;

/// One stage for each K tile, all into the same accumulators. `Issue::run` picks the instruction.
template <class C, class Issue>
class PlainMainloop {
 public:
  using Accumulators = typename C::Accumulators;
  using Correction = NoCorrection;

  TCMM_DEVICE PlainMainloop(const Params& params, uint32_t shared, int warpgroup_row)
      : params_(params), stages_(params, shared, warpgroup_row) {}

  template <class Sweep>
  static TCMM_DEVICE void for_each_sweep(const Params& /*params*/, const Sweep& sweep) {
    sweep(0, 0);
  }

  /// The store's `prepare` runs after the first K tiles have been issued, and its `prefetch` before
  /// the last ones, so that both overlap the multiplication. A block's first tile follows no
  /// stores, so there they may run while its first loads are in flight.
  template <class StoreHooks>
  TCMM_DEVICE void multiply(Accumulators& accum, int k_tiles, const BatchIndex& batch,
                            StoreHooks store) {
    stages_.begin_tile(batch);
    pin_all(accum);
    int opening = min(k_tiles, kOpeningTiles);
    int closing = C::has_tile_input(params_)
                      ? max(k_tiles - kClosingTiles, min(k_tiles, kOpeningTiles + 2))
                      : 0;
    if (kPreparesEarly && store.is_first) {
      if (closing > 0 && k_tiles <= kClosingTiles) {
        store.prefetch();
        closing = 0;
      }
      store.prepare();
      opening = 0;
    }
    // This loop runs at most three times. It is a loop so that `issue` is inlined only once.
#pragma unroll 1
    for (int done = 0;;) {
      const int end = done < opening ? opening : done < closing ? closing : k_tiles;
      issue(accum, end - done, done > 0);
      if (end != opening && end != closing) break;
      if (end == opening) store.prepare();
      if (C::has_tile_input(params_) && end == closing) store.prefetch();
      if (end == k_tiles) break;
      done = end;
    }
    complete(accum);
  }

  /// Issues `k_tiles` K tiles, and leaves the last one in flight. If `continues`, they add to those
  /// of an earlier call.
  TCMM_DEVICE void issue(Accumulators& accum, int k_tiles, bool continues) {
    Issue::run(params_, stages_, accum, k_tiles, continues);
  }

  TCMM_DEVICE void complete(Accumulators& accum) { stages_.complete(accum); }

  /// Sets the height of the next tiles, which are fitted to their group.
  TCMM_DEVICE void fit(int height) { stages_.fit(height); }

  /// Passes over stages that another warpgroup multiplies.
  TCMM_DEVICE void skip(int k_tiles) { stages_.ring().skip(k_tiles, params_.stages); }

 private:
  /// Larger tiles lack the registers for a second copy of that code.
  static constexpr bool kPreparesEarly =
      C::kSwaps || (C::kTileN <= 128 && C::kTileM * C::kTileN < 128 * 192);
  /// After this many K tiles, the previous tile's TMA stores have read their buffers.
  static constexpr int kOpeningTiles = 3;

  const Params& params_;
  StageReader<C> stages_;
};

}  // namespace tcmm::wgmma

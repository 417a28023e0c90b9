#pragma once

#include "kernels/wgmma/math/stage_reader.cuh"

namespace tcmm::wgmma {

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
  /// the last ones, so that both overlap the multiplication. With a short K, a block's first tile
  /// prefetches at once, since no earlier tile holds the buffers. Large tiles lack the registers.
  template <class Store>
  TCMM_DEVICE void multiply(Accumulators& accum, int k_tiles, const BatchIndex& batch,
                            Store store) {
    stages_.begin_tile(batch);
    pin_all(accum);
    int closing = 0;
    if (params_.tile_input.present) {
      if (C::kTileM * C::kTileN < 128 * 192 && store.is_first && k_tiles <= kClosingTiles) {
        store.prefetch();
      } else {
        closing = max(k_tiles - kClosingTiles, min(k_tiles, kOpeningTiles + 2));
      }
    }
    // This loop runs at most three times. It is a loop so that `issue` is inlined only once.
#pragma unroll 1
    for (int done = 0; done < k_tiles;) {
      const int end = done == 0 ? min(kOpeningTiles, k_tiles) : done < closing ? closing : k_tiles;
      issue(accum, end - done, done > 0);
      if (done == 0) store.prepare();
      if (end == closing) store.prefetch();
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

  /// Passes over stages that another warpgroup multiplies.
  TCMM_DEVICE void skip(int k_tiles) { stages_.ring().skip(k_tiles, params_.stages); }

 private:
  /// After this many K tiles, the previous tile's TMA stores have read their buffers.
  static constexpr int kOpeningTiles = 3;
  /// This many outlast a read from DRAM, but leave L2 no time to evict it.
  static constexpr int kClosingTiles = 10;

  const Params& params_;
  StageReader<C> stages_;
};

}  // namespace tcmm::wgmma

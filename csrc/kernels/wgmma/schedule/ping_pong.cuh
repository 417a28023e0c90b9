#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/barriers.cuh"

namespace tcmm::wgmma {

/// Two warpgroups take alternate tiles, so that one's epilogue runs during the other's mainloop.
/// The mainloop must have `skip`, `issue` and `complete`.
template <class C>
struct WarpSchedule<KernelSchedule::PingPong, C> {
  static constexpr int kWavesApart = 2;

  static TCMM_DEVICE uint32_t first_wave(int warp) { return warp / 4; }
  static TCMM_DEVICE int warpgroup_row(int /*warp*/) { return 0; }
  static TCMM_DEVICE int warp_row(int warp) { return (warp & 3) * 16; }

  static TCMM_DEVICE void init_barriers(const Barriers& barriers, int warp) {
    if (warp < 2) barriers.ping_pong(warp).init(4);
  }

  template <class AnyWork>
  static TCMM_DEVICE void multiply(const Params& params, const Barriers& barriers,
                                   MainloopOf<C>& mainloop, TileStoreOf<C>& store,
                                   typename C::Accumulators& accum, const AnyWork& work,
                                   const Position& at, uint32_t wave) {
    // K is never split, so the other warpgroup's tile took as many stages as this one. Groups
    // differ, and their consumer skips each tile itself.
    if (!C::kGrouped && wave > 0) mainloop.skip(work.k_tiles);
    store.prepare(at);
    if constexpr (C::kTakesTileInput) {
      if (C::has_tile_input(params)) store.prefetch(at);
    }
    wait_for_tensor_cores(barriers, wave);
    pin_all(accum);
    mainloop.issue(accum, work.k_tiles, /*continues=*/false);
    hand_over_tensor_cores(barriers, wave);
    mainloop.complete(accum);
  }

  static TCMM_DEVICE bool reduce(const Params& /*params*/, typename C::Accumulators& /*accum*/,
                                 char* /*shared*/, int /*warp*/, uint32_t /*item*/, int /*split*/,
                                 const Position& /*at*/) {
    return true;
  }

 private:
  /// A barrier's parity can only distinguish one lap of the ring from the next. So a warpgroup must
  /// not wait on a stage until the other warpgroup has issued all the stages of its own tile.
  static TCMM_DEVICE void wait_for_tensor_cores(const Barriers& barriers, uint32_t wave) {
    barriers.ping_pong(wave % 2).wait((wave + 1) / 2 % 2 ^ 1);
  }

  static TCMM_DEVICE void hand_over_tensor_cores(const Barriers& barriers, uint32_t wave) {
    if (lane_index() == 0) barriers.ping_pong((wave + 1) % 2).arrive();
  }
};

}  // namespace tcmm::wgmma

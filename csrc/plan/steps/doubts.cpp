#include "plan/steps/doubts.h"

namespace tcmm {
namespace {

template <class T>
T* take(Arena& arena, int64_t count) {
  return static_cast<T*>(arena.take(count * int64_t{sizeof(T)}));
}

}  // namespace

Doubts place_counters(const Gemm& gemm, Arena& arena) {
  const uint32_t across = ceil_div(gemm.output.n, Doubts::kTileSide);
  const uint32_t down = ceil_div(gemm.output.m, Doubts::kTileSide);
  const auto tiles = static_cast<uint32_t>(gemm.batch.count() * down * across);
  return {.counters = take<Doubts::Counters>(arena, 1),
          .summaries = take<Doubts::Summary>(arena, tiles),
          .across = Divisor(across),
          .down = Divisor(down),
          .tiles = tiles};
}

void place_masks(Doubts& doubts, Arena& arena) {
  doubts.list = take<uint32_t>(arena, doubts.tiles);
  doubts.masks = take<Doubts::Mask>(arena, doubts.tiles);
}

}  // namespace tcmm

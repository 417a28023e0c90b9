#pragma once

#include "device/dependent_launch.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/ring.cuh"

// A stage holds A in boxes of 64 k, then the weight's codes, then their scales. One producer warp
// loads A, and the other the weight.
namespace tcmm::wgmma {

template <class C>
class Loader<Load::Packed, C> {
 public:
  static constexpr int kFullArrivals = 2;
  static constexpr int kBoxK = kLineBytes / 2;
  static constexpr int kBoxBytes = C::kTileM * kLineBytes;

  static TCMM_DEVICE int empty_arrivals(int /*multicast_blocks*/) { return kWarpgroupThreads; }

  static TCMM_DEVICE void produce(const Params& params, Ring ring, int warp) {
    const Gemm& gemm = params.gemm;
    if (warp >= kFullArrivals) return Barriers::wait_until_ready(1);
    bool started = false;
    for (uint32_t item = blockIdx.x; item < gemm.stream.items(); item = item_after<C>(gemm, item)) {
      const Work work = work_at<C>(gemm, item);
      const PackedWeight weight = band_of(params.packed, work);
      // Waiting only now lets the first tile's index arithmetic overlap the previous kernel.
      if (!cuda::std::exchange(started, true)) {
        if (elect_one())
          warp == 0 ? prefetch_map(params.input_maps[kOperandA]) : prefetch(params, weight, work);
        Barriers::wait_until_ready(1);
        wait_for_previous_kernel();
      }
      warp == 0 ? load_rows(params, work, ring) : load_weight(params, weight, work, ring);
    }
  }

 private:
  /// The weight whose first band is the tile's.
  static TCMM_DEVICE PackedWeight band_of(const PackedWeights& weights, const Work& work) {
    const int part = (work.col >= weights.starts[1]) + (work.col >= weights.starts[2]);
    const int64_t band = (work.col - weights.starts[part]) / C::kTileN;
    PackedWeight weight = weights.parts[part];
    weight.codes = codes_at(weight, band * weight.padded_k);
    weight.scales = scales_at(weight, 0) + band * weight.groups() * PackedWeight::kGroupBytes;
    return weight;
  }

  static TCMM_DEVICE const char* codes_at(const PackedWeight& weight, int64_t k) {
    return static_cast<const char*>(weight.codes) + weight.code_bytes(k);
  }

  static TCMM_DEVICE const char* scales_at(const PackedWeight& weight, int k) {
    return static_cast<const char*>(weight.scales) +
           int64_t{k >> weight.group_bits} * PackedWeight::kGroupBytes;
  }

  /// The previous kernel may still be writing the weight, so it cannot be read yet. But L2 is
  /// coherent, so it can be brought there, which keeps DRAM busy from one layer to the next.
  static TCMM_DEVICE void prefetch(const Params& params, const PackedWeight& weight,
                                   const Work& work) {
    const int k_tiles = min(work.k_tiles, params.prefetched_tiles);
    const int first = work.k_begin * C::kTileK;
    const char* scales = scales_at(weight, first);
    const char* last = scales_at(weight, first + k_tiles * C::kTileK - 1);
    prefetch_bytes(scales, last - scales + PackedWeight::kGroupBytes, params.weight_policy);
    const char* codes = codes_at(weight, work.k_begin * C::kTileK);
    const auto bytes = static_cast<int>(weight.code_bytes(C::kTileK));
#pragma unroll 1
    for (int tile = 0; tile < k_tiles; ++tile, codes += bytes)
      prefetch_bytes(codes, bytes, params.weight_policy);
  }

  static TCMM_DEVICE void load_rows(const Params& params, const Work& work, Ring& ring) {
    int k = work.k_begin * C::kTileK;
    ring.walk(work.k_tiles, [&] {
      ring.wait_until_empty();
      if (elect_one()) {
#pragma unroll
        for (int box = 0; box < C::kTileK / kBoxK; ++box) {
          load_box(params.input_maps[kOperandA], {k + box * kBoxK, work.row},
                   ring.address() + box * kBoxBytes, ring.full(), kEvictNormally);
        }
        ring.full().arrive_expecting(params.loaded_bytes);
      }
      k += C::kTileK;
    });
  }

  static TCMM_DEVICE void load_weight(const Params& params, const PackedWeight& weight,
                                      const Work& work, Ring& ring) {
    const auto code_bytes = static_cast<int>(weight.code_bytes(C::kTileK));
    const int scale_bytes = max(C::kTileK >> weight.group_bits, 1) * PackedWeight::kGroupBytes;
    const char* codes = codes_at(weight, work.k_begin * C::kTileK);
    int k = work.k_begin * C::kTileK;
    ring.walk(work.k_tiles, [&] {
      ring.wait_until_empty();
      if (elect_one()) {
        const uint32_t target = ring.address() + params.b_offset;
        load_bytes(codes, code_bytes, target, ring.full(), params.weight_policy);
        load_bytes(scales_at(weight, k), scale_bytes, target + code_bytes, ring.full(),
                   params.weight_policy);
        ring.full().arrive_expecting(code_bytes + scale_bytes);
      }
      codes += code_bytes;
      k += C::kTileK;
    });
  }
};

}  // namespace tcmm::wgmma

// An expert layer on a few tokens only streams the chosen experts' weights. Sorting, gathering and
// a table for each grouped product would take five more launches, during which memory is idle. So
// these two kernels read the routing themselves, and the second starts on its weights while the
// first is still running.
#include "kernels/few_tokens/few_tokens.h"

#include "device/activation.cuh"
#include "device/dependent_launch.cuh"
#include "kernels/few_tokens/routing.cuh"
#include "kernels/few_tokens/strip.cuh"

namespace tcmm::few_tokens {

constexpr int kGateWarps = kMostSlots / kWarpSize;
constexpr int kGateBlocksPerSm = 2;
constexpr int kDownWarpsPerSm = 24;

/// Writes activation(gate) * up for each slot. A strip is eight rows of the gate over the same
/// eight of `up`, and the block's warps share its pieces.
template <class Element, int kGroups>
__global__ __launch_bounds__(kGateWarps* kWarpSize, kGateBlocksPerSm) void gate_tokens(
    const __grid_constant__ Layer layer) {
#if __CUDA_ARCH__ >= 800
  constexpr int kColumns = kStripRows / 2;
  __shared__ Routing routing;
  __shared__ WarpSums<kGateWarps, kGroups> sums[2];  // One is written while the other is read
  // In this order, the next kernel may read at once all that earlier ones wrote.
  wait_for_previous_kernel();
  let_next_kernel_start();
  routing.read<Element>(layer);

  const int per_expert = layer.inner / kColumns;
  const int strips = routing.places() * per_expert;
  // A last wave of a few blocks could not keep memory busy.
  const int blocks = ceil_div(strips, max(ceil_div(strips, static_cast<int>(gridDim.x)), 1));
  if (blockIdx.x >= blocks) return;
  const Matrix& weight = layer.gate_up;
  for (int strip = blockIdx.x, turn = 0; strip < strips; strip += blocks, turn ^= 1) {
    const int place = strip / per_expert;
    const int column = strip % per_expert * kColumns;
    const Element* gate = static_cast<const Element*>(weight.data) +
                          weight.offset({{routing.expert_at(place)}}, column + own_row(), 0);
    float accum[kGroups][4] = {};
    for (int index = warp_index(); index * Piece<Element>::kTerms < layer.width;
         index += kGateWarps) {
      const Piece<Element> piece(gate, gate + layer.inner * weight.row_stride, index, layer.width);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const int token = group * kGroupTokens + own_row();
        const bool has_chosen = routing.slot_of(place, token) != Routing::kNone;
        piece.multiply(row_if<Element>(has_chosen, layer.x, token * layer.width), accum[group]);
      }
    }
    sums[turn].write(accum);

    const int token = threadIdx.x / kColumns;
    const int row = threadIdx.x % kColumns;
    const int64_t slot = token < layer.tokens ? routing.slot_of(place, token) : Routing::kNone;
    if (slot == Routing::kNone) continue;
    float value[] = {sums[turn].total(token, row)};
    activate(layer.activation, value);
    static_cast<Element*>(layer.activated)[slot * layer.inner + column + row] =
        Element(value[0] * sums[turn].total(token, kColumns + row));
  }
#endif
}

/// A block writes 16 columns of the output. Its warps share the pieces of every chosen expert's
/// strip, so each token's sum needs no other block.
template <class Element, int kGroups>
__global__ __launch_bounds__(kDownWarpsPerSm* kWarpSize) void project_down(
    const __grid_constant__ Layer layer) {
#if __CUDA_ARCH__ >= 800
  __shared__ Routing routing;
  __shared__ WarpSums<kDownWarpsPerSm, kGroups> sums;
  let_next_kernel_start();
  routing.read<Element>(layer);  // `gate_tokens` has waited for it, and for the weights

  const Matrix& weight = layer.down;
  const int column = blockIdx.x * kStripRows;
  const int per_expert = ceil_div(layer.inner, Piece<Element>::kTerms);
  float accum[kGroups][4] = {};
  for (int index = warp_index(); index < routing.places() * per_expert; index += block_warps()) {
    const int place = index / per_expert;
    const auto weight_row = [&](int row) {
      return row_if<Element>(row < layer.width, weight.data,
                             weight.offset({{routing.expert_at(place)}}, row, 0));
    };
    const Piece<Element> piece(weight_row(column + own_row()), weight_row(column + own_row() + 8),
                               index % per_expert, layer.inner);
    wait_for_previous_kernel();
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int64_t slot = routing.slot_of(place, group * kGroupTokens + own_row());
      if (kGroups > 1 && __all_sync(kAllLanes, slot == Routing::kNone)) continue;
      float product[4] = {};
      piece.multiply(row_if<Element>(slot != Routing::kNone, layer.activated, slot * layer.inner),
                     product);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        // A factor of zero would still pass on the Inf or NaN of an expert that was not chosen.
        const int summed = routing.slot_of(place, token_of_accumulator(group, i));
        if (summed != Routing::kNone)
          accum[group][i] = fmaf(routing.weight_of(summed), product[i], accum[group][i]);
      }
    }
  }
  sums.write(accum);

  wait_for_previous_kernel();
  const int token = threadIdx.x / kStripRows;
  const int row = threadIdx.x % kStripRows;
  if (token < layer.tokens && column + row < layer.width) {
    static_cast<Element*>(layer.out)[token * layer.width + column + row] =
        Element(sums.total(token, row));
  }
#endif
}

template <class Element, int kGroups>
void launch_both(const Layer& layer, const Queue& queue) {
  const int sms = queue.gpu.sm_count;
  tcmm::launch(gate_tokens<Element, kGroups>, {kGateBlocksPerSm * sms, kGateWarps * kWarpSize},
               layer, queue);
  // Two small blocks on an SM even out the waves. If there are few, they would crowd onto the
  // first SMs that fall free.
  const int strips = ceil_div(layer.width, kStripRows);
  const int warps = kDownWarpsPerSm / (strips > sms ? 2 : 1);
  tcmm::launch(project_down<Element, kGroups>, {strips, warps * kWarpSize}, layer, queue);
}

void launch(const Layer& layer, const Queue& queue) {
  const auto launch_for = [&]<class Element>(Element) {
    (layer.tokens <= kGroupTokens ? launch_both<Element, 1> : launch_both<Element, 2>)(layer,
                                                                                       queue);
  };
  if (layer.down.dtype == Dtype::BF16) return launch_for(__nv_bfloat16{});
  launch_for(__half{});
}

}  // namespace tcmm::few_tokens

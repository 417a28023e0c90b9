#include "device/activation.cuh"
#include "device/chunk.cuh"
#include "device/dependent_launch.cuh"
#include "kernels/routing/routing.h"

namespace tcmm::routing {

constexpr int kThreads = 256;

template <class Element>
constexpr int kPerChunk = kChunkBytes / sizeof(Element);

template <class Element>
using Chunk = Run<Element, kPerChunk<Element>>;

template <class Element>
struct Slot {
  TCMM_DEVICE Slot(const Slots& slots, int64_t index) : row(slots.rows[index]) {
    if (slots.weights != nullptr) {
      weight = slots.has_wide_weights ? static_cast<const float*>(slots.weights)[index]
                                      : float{static_cast<const Element*>(slots.weights)[index]};
    }
    is_skipped = row < 0;
    // Rows that no Sort wrote must still stay in bounds.
    row = min(is_skipped ? ~row : row, slots.tokens * slots.per_token - 1);
  }

  int64_t row;
  float weight = 1;
  bool is_skipped;
};

/// A thread's chunk of a token's row.
template <class Element>
struct TokenChunk {
  TCMM_DEVICE explicit TokenChunk(const Slots& slots)
      : index(int64_t{blockIdx.x} * kThreads + threadIdx.x),
        row_chunks(slots.width / kPerChunk<Element>),
        token(index / row_chunks) {}

  TCMM_DEVICE int64_t in_row(int64_t row) const { return index + (row - token) * row_chunks; }

  int64_t index;
  int64_t row_chunks;
  int64_t token;
};

template <class Element>
__global__ __launch_bounds__(kThreads) void spread_rows(const __grid_constant__ Spread job) {
  const Slots& slots = job.slots;
  const TokenChunk<Element> at(slots);
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (at.token >= slots.tokens) return;
  const auto in = static_cast<const Chunk<Element>*>(job.in)[at.index];
#pragma unroll 1
  for (int first = 0; first < slots.per_token; first += 4) {
    const auto slot = [&](int i) {
      return Slot<Element>(slots, at.token * slots.per_token + min(first + i, slots.per_token - 1));
    };
    const Slot<Element> few[] = {slot(0), slot(1), slot(2), slot(3)};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Chunk<Element> out;
#pragma unroll
      for (int j = 0; j < kPerChunk<Element>; ++j)
        out.values[j] = Element(few[i].is_skipped ? 0 : few[i].weight * float{in.values[j]});
      if (first + i < slots.per_token)
        static_cast<Chunk<Element>*>(job.out)[at.in_row(few[i].row)] = out;
    }
  }
}

/// It loads `kInFlight` slots' rows at once.
template <class Element, int kInFlight>
__global__ __launch_bounds__(kThreads) void sum_rows(const __grid_constant__ Sum job) {
  const Slots& slots = job.slots;
  const TokenChunk<Element> at(slots);
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (at.token >= slots.tokens) return;
  float sums[kPerChunk<Element>] = {};
#pragma unroll 1
  for (int first = 0; first < slots.per_token; first += kInFlight) {
    Chunk<Element> chunks[kInFlight];
    float weights[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const Slot<Element> slot(slots,
                               at.token * slots.per_token + min(first + i, slots.per_token - 1));
      const bool counts = first + i < slots.per_token && !slot.is_skipped;
      weights[i] = counts ? slot.weight : 0;
      chunks[i] = {};
      if (counts) chunks[i] = static_cast<const Chunk<Element>*>(job.in)[at.in_row(slot.row)];
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
      for (int j = 0; j < kPerChunk<Element>; ++j)
        sums[j] = fmaf(weights[i], float{chunks[i].values[j]}, sums[j]);
    }
  }
  Chunk<Element> out;
#pragma unroll
  for (int j = 0; j < kPerChunk<Element>; ++j) out.values[j] = Element(sums[j]);
  static_cast<Chunk<Element>*>(job.out)[at.index] = out;
}

/// A warp takes a slot.
template <class Element>
__global__ __launch_bounds__(kThreads) void find_slopes(const __grid_constant__ Slopes job) {
  using Values = Chunk<Element>;
  const Slots& slots = job.slots;
  const int64_t index = int64_t{blockIdx.x} * (kThreads / kWarpSize) + warp_index();
  const int64_t chunks = slots.width / kPerChunk<Element>;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (index >= slots.tokens * slots.per_token) return;
  const Slot<Element> slot(slots, index);
  float weight_grad = 0;
  for (int64_t chunk = lane_index(); chunk < chunks; chunk += kWarpSize) {
    const int64_t narrow = slot.row * chunks + chunk;
    const int64_t wide = narrow + slot.row * chunks;
    const Values grads = static_cast<const Values*>(job.grad)[narrow];
    const Values gates = static_cast<const Values*>(job.z)[wide];
    const Values ups = static_cast<const Values*>(job.z)[wide + chunks];
    Values gate_grads{};
    Values up_grads{};
    Values weighted{};
    visit_activation(job.activation, [&]<class Function>(Function) {
      if (slot.is_skipped) return;
#pragma unroll
      for (int i = 0; i < kPerChunk<Element>; ++i) {
        const float grad = grads.values[i];
        const float gate = gates.values[i];
        const float up = ups.values[i];
        const float activated = Function::value(gate);
        gate_grads.values[i] = Element(Function::times_slope(slot.weight * grad * up, gate));
        up_grads.values[i] = Element(slot.weight * grad * activated);
        weighted.values[i] = Element(slot.weight * (activated * up));
        weight_grad = fmaf(grad, activated * up, weight_grad);
      }
    });
    static_cast<Values*>(job.z_grad)[wide] = gate_grads;
    static_cast<Values*>(job.z_grad)[wide + chunks] = up_grads;
    static_cast<Values*>(job.weighted)[narrow] = weighted;
  }
  weight_grad = sum_over_lanes(weight_grad);
  if (lane_index() == 0) job.weight_grads[index] = weight_grad;
}

/// `kernel_for(Element{})` gives the kernel.
template <class Job, class Picker>
void launch_threads(const Job& job, int64_t threads, const Queue& queue, Picker kernel_for) {
  if (threads == 0) return;
  const Dtype dtype = job.slots.dtype;
  const auto kernel = dtype == Dtype::F16    ? kernel_for(__half{})
                      : dtype == Dtype::BF16 ? kernel_for(__nv_bfloat16{})
                                             : kernel_for(float{});
  tcmm::launch(kernel, {ceil_div(threads, kThreads), kThreads}, job, queue);
}

int64_t token_chunks(const Slots& slots) {
  return slots.tokens * slots.width * size_of(slots.dtype) / kChunkBytes;
}

void launch(const Spread& spread, const Queue& queue) {
  launch_threads(spread, token_chunks(spread.slots), queue,
                 []<class Element>(Element) { return &spread_rows<Element>; });
}

void launch(const Sum& sum, const Queue& queue) {
  launch_threads(sum, token_chunks(sum.slots), queue, [&]<class Element>(Element) {
    // Eight at once shorten a few tokens' wait, but their registers halve the occupancy.
    if (sum.slots.per_token > 4 && sum.slots.tokens <= 256) return &sum_rows<Element, 8>;
    return sum.slots.per_token > 2 ? &sum_rows<Element, 4> : &sum_rows<Element, 2>;
  });
}

void launch(const Slopes& slopes, const Queue& queue) {
  launch_threads(slopes, slopes.slots.tokens * slopes.slots.per_token * kWarpSize, queue,
                 []<class Element>(Element) { return &find_slopes<Element>; });
}

}  // namespace tcmm::routing

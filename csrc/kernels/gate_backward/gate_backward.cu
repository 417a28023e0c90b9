#include "kernels/gate_backward/gate_backward.h"

#include "core/error.h"
#include "device/activation.cuh"
#include "device/chunk.cuh"
#include "device/dependent_launch.cuh"

namespace tcmm::gate_backward {

constexpr int kThreads = 256;

/// Each thread makes one 16-byte access to each array.
template <class Element>
constexpr int kPerThread = kAlignment / sizeof(Element);

template <class Element, int kCount, bool kGated>
TCMM_DEVICE void differentiate(const Arrays& arrays, int64_t first) {
  using Values = Run<Element, kCount>;
  const auto load = [&](const void* array) {
    return *reinterpret_cast<const Values*>(static_cast<const Element*>(array) + first);
  };
  const auto store = [&](void* array, const Values& values) {
    *reinterpret_cast<Values*>(static_cast<Element*>(array) + first) = values;
  };

  const Values grads = load(arrays.grad);
  const Values zs = load(arrays.z);
  const Values ups = kGated ? load(arrays.up) : Values{};
  Values z_grads;
  Values up_grads;
  visit_activation(arrays.activation, [&]<class Function>(Function) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float grad = grads.values[i];
      const float z = zs.values[i];
      const float up = ups.values[i];
      z_grads.values[i] = Element(Function::times_slope(kGated ? multiply(grad, up) : grad, z));
      up_grads.values[i] = Element(multiply(grad, Function::value(z)));
    }
  });
  store(arrays.z_grad, z_grads);
  if (kGated) store(arrays.up_grad, up_grads);
}

template <class Element, bool kGated>
__global__ __launch_bounds__(kThreads) void kernel(const __grid_constant__ Arrays arrays) {
  constexpr int kCount = kPerThread<Element>;
  const int64_t first = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kCount;

  wait_for_previous_kernel();
  let_next_kernel_start();
  if (first + kCount <= arrays.count) return differentiate<Element, kCount, kGated>(arrays, first);
#pragma unroll 1
  for (int64_t index = first; index < arrays.count; ++index) {
    differentiate<Element, 1, kGated>(arrays, index);
  }
}

template <class Element>
void launch_as(const Arrays& arrays, const Queue& queue) {
  const int64_t blocks = ceil_div(arrays.count, kThreads * kPerThread<Element>);
  tcmm::launch(arrays.up != nullptr ? kernel<Element, true> : kernel<Element, false>,
               {blocks, kThreads}, arrays, queue);
}

void launch(const Arrays& arrays, const Queue& queue) {
  if (arrays.count == 0) return;
  if (arrays.dtype == Dtype::F16) return launch_as<__half>(arrays, queue);
  if (arrays.dtype == Dtype::BF16) return launch_as<__nv_bfloat16>(arrays, queue);
  if (arrays.dtype == Dtype::F32) return launch_as<float>(arrays, queue);
  fail("the gate's backward kernel does not take ", name_of(arrays.dtype));
}

}  // namespace tcmm::gate_backward

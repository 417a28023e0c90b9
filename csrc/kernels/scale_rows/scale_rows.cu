#include "kernels/scale_rows/scale_rows.h"

#include "device/chunk.cuh"
#include "device/dependent_launch.cuh"

namespace tcmm::scale_rows {

constexpr int kThreads = 256;

template <class In, class Out>
__global__ __launch_bounds__(kThreads) void kernel(const __grid_constant__ Rows rows) {
  const int64_t run = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t row = run * kRun / rows.columns;
  wait_for_previous_kernel();
  if (row >= rows.count) return;
  const auto in = static_cast<const Run<In, kRun>*>(rows.in)[run];
  const float factor = rows.factors[row * rows.factor_stride];
  Run<Out, kRun> out;
#pragma unroll
  for (int i = 0; i < kRun; ++i) out.values[i] = Out(multiply(float{in.values[i]}, factor));
  static_cast<Run<Out, kRun>*>(rows.out)[run] = out;
}

template <class Out>
void launch_as(const Rows& rows, const Queue& queue) {
  tcmm::launch(rows.is_wide ? kernel<float, Out> : kernel<Out, Out>,
               {ceil_div(rows.count * rows.columns, kThreads * kRun), kThreads}, rows, queue);
}

void launch(const Rows& rows, const Queue& queue) {
  rows.dtype == Dtype::BF16 ? launch_as<__nv_bfloat16>(rows, queue)
                            : launch_as<__half>(rows, queue);
}

}  // namespace tcmm::scale_rows

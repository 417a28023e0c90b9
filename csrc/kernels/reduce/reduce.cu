#include "kernels/reduce/reduce.h"

#include "core/error.h"
#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/slices.cuh"

namespace tcmm::reduce {

constexpr int kThreads = 128;
constexpr int kSlicedThreads = 256;

/// The bytes of loads that each thread keeps in flight.
constexpr int kBytesAtOnce = 128;

/// The threads that share an element. Only the count of splits decides it, and with it the order of
/// the sum, so that batch invariance holds.
TCMM_HOST_DEVICE int slices_for(int splits) {
  int slices = 1;
  while (slices < kWarpSize && slices * kBytesAtOnce < splits * int{sizeof(double)}) slices *= 2;
  return slices;
}

template <class Accum, int kRows>
__global__ __launch_bounds__(kThreads, 4) void kernel(const __grid_constant__ Reduction step) {
  constexpr int kSplitsAtOnce = kBytesAtOnce / sizeof(Accum) / kRows;
  const Output& output = step.output;
  const uint64_t index = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  const uint64_t run = index / output.n;
  const uint64_t runs = ceil_div(output.m, kRows);
  const bool inside = run / runs < step.batch.count();
  const Position at{step.batch.index(static_cast<uint32_t>(run / runs)),
                    static_cast<int>(run % runs * kRows), static_cast<int>(index % output.n)};

  wait_for_previous_kernel();
  let_next_kernel_start();
  if (!inside) return;
  const Accum* partials =
      elements<Accum>(step.partials) + step.partials.offset(at.batch, at.row, at.col);
  Accum accum[kRows] = {};
#pragma unroll 1
  for (int first = 0; first < step.splits; first += kSplitsAtOnce) {
    Accum parts[kSplitsAtOnce * kRows] = {};
#pragma unroll
    for (int i = 0; i < kSplitsAtOnce * kRows; ++i) {
      const int split = first + i / kRows;
      if (split < step.splits && at.row + i % kRows < output.m) {
        parts[i] = partials[split * step.split_stride + i % kRows * step.partials.row_stride];
      }
    }
#pragma unroll
    for (int i = 0; i < kSplitsAtOnce * kRows; ++i) accum[i % kRows] += parts[i];
  }
  finish_column(output, at, accum);
}

template <class Accum, int kRows>
void launch_as(const Reduction& step, const Queue& queue) {
  const int64_t threads = step.batch.count() * ceil_div(step.output.m, kRows) * step.output.n;
  tcmm::launch(kernel<Accum, kRows>, {ceil_div(threads, kThreads), kThreads}, step, queue);
}

/// Many splits mean a small output, so several threads share each element.
template <class Accum>
__global__ __launch_bounds__(kSlicedThreads,
                             2) void sliced(const __grid_constant__ Reduction step) {
  constexpr int kSplitsAtOnce = kBytesAtOnce / sizeof(Accum);
  const Output& output = step.output;
  const int slices = slices_for(step.splits);
  const int columns = kSlicedThreads >> (__ffs(slices) - 1);
  const int slice = static_cast<int>(threadIdx.x) * slices / kSlicedThreads;
  const uint64_t index = uint64_t{blockIdx.x} * columns + (threadIdx.x & (columns - 1));
  const uint64_t row = index / output.n;
  const bool inside = row / output.m < step.batch.count();
  const Position at{step.batch.index(static_cast<uint32_t>(row / output.m)),
                    static_cast<int>(row % output.m), static_cast<int>(index % output.n)};
  const Accum* partial = elements<Accum>(step.partials) +
                         step.partials.offset(at.batch, at.row, at.col) + slice * step.split_stride;

  wait_for_previous_kernel();
  let_next_kernel_start();
  Accum accum[1] = {};
#pragma unroll 1
  for (int left = inside ? step.splits - slice : 0; left > 0; left -= kSplitsAtOnce * slices) {
    Accum parts[kSplitsAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kSplitsAtOnce; ++i, step_by(partial, slices * step.split_stride)) {
      if (i * slices < left) parts[i] = *partial;
    }
#pragma unroll
    for (const Accum part : parts) accum[0] += part;
  }
  join_slices<kSlicedThreads>(accum, slice, slices, columns);
  if (inside && slice == 0) finish_column(output, at, accum);
}

template <class Accum>
void launch_real(const Reduction& step, const Queue& queue) {
  if (step.splits <= 8) return launch_as<Accum, 4>(step, queue);
  const int64_t threads =
      step.batch.count() * step.output.m * step.output.n * slices_for(step.splits);
  tcmm::launch(sliced<Accum>, {ceil_div(threads, kSlicedThreads), kSlicedThreads}, step, queue);
}

void launch(const Reduction& step, const Queue& queue) {
  switch (step.partials.dtype) {
    case Dtype::F32: return launch_real<float>(step, queue);
    case Dtype::F64: return launch_real<double>(step, queue);
    case Dtype::I32: return launch_as<uint32_t, 4>(step, queue);
    case Dtype::I64: return launch_as<uint64_t, 4>(step, queue);
    case Dtype::C64: return launch_as<cuda::std::complex<float>, 4>(step, queue);
    case Dtype::C128: return launch_as<cuda::std::complex<double>, 4>(step, queue);
    case Dtype::F16:
    case Dtype::BF16:
    case Dtype::I8:
    case Dtype::U8:
    case Dtype::Code8:
    case Dtype::I16: break;
  }
  fail("internal error: ", name_of(step.partials.dtype), " is no accumulator");
}

}  // namespace tcmm::reduce

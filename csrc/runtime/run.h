#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cross_entropy/rows.h"
#include "kernels/cross_entropy/tiled_rows.h"
#include "kernels/gate_backward/arrays.h"
#include "kernels/scale_rows/rows.h"
#include "plan/plan.h"
#include "plan/steps/steps.h"

struct cublasContext;

namespace tcmm {

/// What the caller lends to one run, all on the current device.
struct Resources {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;        ///< `plan.workspace_bytes`, 256-byte aligned, with any contents
  cublasContext* cublas = nullptr;  ///< Bound to `stream`; needed only by the cublas family
};

/// Enqueues the plan's kernels. Never waits for the GPU and never allocates.
void run(const Plan& plan, const Resources& resources);

/// The same for the kernels that are not products, and need no plan.
void run(const Reduction& reduction, const Gpu& gpu, cudaStream_t stream);
void run(const cross_entropy::Rows& rows, const Gpu& gpu, cudaStream_t stream);
void run(const cross_entropy::TargetLogits& job, const Gpu& gpu, cudaStream_t stream);
void run(const cross_entropy::TileSums& job, const Gpu& gpu, cudaStream_t stream);
void run(const gate_backward::Arrays& arrays, const Gpu& gpu, cudaStream_t stream);
void run(const scale_rows::Rows& rows, const Gpu& gpu, cudaStream_t stream);

}  // namespace tcmm

#pragma once

#include <cuda_runtime_api.h>

#include <span>

#include "plan/plan.h"
#include "runtime/job.h"

struct cublasContext;

namespace tcmm {

/// What the caller lends to one run, all on the current device.
struct Resources {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;        ///< `plan.workspace_bytes`, 256-byte aligned, with any contents
  cublasContext* cublas = nullptr;  ///< Bound to `stream`; needed only by the cublas family
};

/// These enqueue kernels. They never wait for the GPU, and never allocate.
void run(const Plan& plan, const Resources& resources);
/// Plans that only cast and multiply, none into another's operand. Their workspaces follow one
/// another, and an operand of several is read once.
void run(std::span<const Plan> siblings, const Resources& resources);
void run(const Job& job, const Gpu& gpu, cudaStream_t stream);

}  // namespace tcmm

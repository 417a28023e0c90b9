#pragma once

#include <cstdint>
#include <optional>

#include "plan/families/cublas/calls.h"
#include "plan/pass.h"
#include "plan/steps/arena.h"
#include "plan/steps/casts.h"
#include "plan/steps/condition.h"
#include "plan/steps/copy.h"
#include "plan/steps/doubts.h"
#include "plan/steps/gemm.h"

namespace tcmm {

/// Adds up partial sums in order, and applies the epilogue. If `splits` is 0, the epilogue is
/// applied to zeros.
struct Reduction {
  Matrix partials;
  int splits = 0;
  int64_t split_stride = 0;
  Batch batch;
  Output output;
};

/// The launches of a pass, in order.
struct Steps {
  Copy a_copy;
  Copy b_copy;
  Casts casts;                       ///< In place of the copies
  std::optional<Reduction> prefill;  ///< Copies the addend to the output, where cuBLAS reads it
  Gemm gemm;                         ///< Not run when K is 0
  Operand up;                        ///< Of a gated GEMM
  Scales scales;
  CublasCalls cublas;
  std::optional<Reduction> reduction;
  Precision precision = Precision::Ieee;  ///< The mode that the GEMM runs in
  int64_t workspace_bytes = 0;
  Doubts doubts;        ///< Of the fp32 modes, whose GEMM is followed by a repair
  Condition condition;  ///< Of the GEMM: see retry.h and scaled_fp16.h
  Verdict* verdict = nullptr;
  GroupTable groups;  ///< Of a grouped GEMM, in place of its schedule
};

/// Places the pass's copies and partial sums in `workspace`, which may be null.
Steps lay_out(const Pass& pass, void* workspace);

/// What `lay_out` would use, for the pass or for its fallback.
int64_t workspace_bytes(const Pass& pass, const Gpu& gpu);

Output output_of(const Problem& problem);

/// Redirects the GEMM to write `splits` partial sums to the workspace, and adds a reduction that
/// sums them and applies the epilogue.
void add_reduction(const Pass& pass, int splits, Arena& arena, Steps& steps);

/// The steps of a family that works in tiles: its schedule, and the split-K reduction if it needs
/// one.
void add_tile_steps(const Pass& pass, Arena& arena, Steps& steps);

}  // namespace tcmm

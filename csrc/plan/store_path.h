#pragma once

#include "plan/choice.h"
#include "plan/task.h"

namespace tcmm {

/// How accumulators reach the output.
enum class StorePath : int {
  Tma,            ///< The epilogue runs in registers, and TMA could write the aligned rows
  UnalignedRows,  ///< The same epilogue, with ordinary stores to rows not aligned for TMA
  General,        ///< Through shared memory to the shared epilogue, which takes any output
};

constexpr bool can_apply_in_registers(Store store, const Task& task) {
  switch (store) {
    case Store::General: return false;
    case Store::Sloping:
    case Store::Exponential:
    case Store::Paired:
    case Store::Fitted:
    case Store::FittedGating: return true;
    case Store::Linear: return !task.output.activates;
    case Store::Transposing: return task.output.aligned && !task.output.activates;
    case Store::Activating:
    case Store::Gating: return is_half(task.out_dtype) && !task.output.reads_matrix;
  }
  __builtin_unreachable();
}

/// The only place that picks the store path. Eligibility, the cost model and the launch all call
/// it.
constexpr StorePath store_path(const Task& task, const Choice& choice) {
  const Store store = choice.config().store;
  if (choice.split_k == SplitK::Workspace) {
    // The splits take the place of the batch in the tensor map.
    const bool by_tma = store == Store::Linear && task.matrices == 1 && task.n % 4 == 0;
    return by_tma ? StorePath::Tma : StorePath::General;
  }
  if (!task.output.fits_registers || !can_apply_in_registers(store, task))
    return StorePath::General;
  return task.output.aligned ? StorePath::Tma : StorePath::UnalignedRows;
}

}  // namespace tcmm

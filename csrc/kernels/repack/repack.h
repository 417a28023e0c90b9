#pragma once

#include "kernels/launch.h"
#include "plan/steps/copy.h"

namespace tcmm::repack {

/// Makes the copies whose kind is not None; in one launch when they are of the same kind.
void launch(const Copy& a, const Copy& b, const Queue& queue);

inline void launch(const Copy& copy, const Queue& queue) { launch(copy, {}, queue); }

/// Writes the verdict on operands that were scaled to fp16.
void judge_ranges(const Steps& steps, const Queue& queue);

/// Cuts both operands of a retry, if its condition holds.
void cut_again(const Steps& retry, const Queue& queue);

}  // namespace tcmm::repack

#pragma once

#include <cstdint>

#include "core/exponentials.h"
#include "core/gpu.h"
#include "core/groups.h"
#include "core/joined.h"
#include "core/problem.h"
#include "core/slope.h"
#include "plan/choice.h"
#include "plan/layout.h"
#include "plan/schedule/stream_k.h"
#include "plan/task.h"

namespace tcmm {

/// A normalised problem, and the way chosen to run it.
struct Pass {
  Problem problem;
  Operand a;
  Operand b;
  Operand up;                 ///< Of a gated problem
  JoinedWeights joined;       ///< B, if the task is joined
  Slope slope;                ///< If the task has one
  Exponentials exponentials;  ///< Likewise
  Scales scales;              ///< Of Code8 operands
  PackedWeights packed;       ///< B, if the task has a weight format
  Groups groups;              ///< If the configuration is grouped
  Task task;
  Choice choice;
  StreamK stream;              ///< Set if the choice is SplitK::Stream
  int64_t segment_length = 0;  ///< If not 0, K is cut into segments: see steps/segments.h
};

/// Normalises `problem` and finds its task. The choice is left to the planner.
Pass make_pass(const Problem& problem);

/// The same for a problem that is to stay as it is.
Pass pass_as_given(const Problem& problem);

/// Makes `choice` the way that the pass runs on `gpu`.
void adopt(Pass& pass, const Choice& choice, const Gpu& gpu);

}  // namespace tcmm

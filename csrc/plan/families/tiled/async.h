#pragma once

#include <vector>

#include "plan/cost/candidate.h"

// Choices and estimates for the configurations with Load::Async.
namespace tcmm::tiled {

void add_async_choices(const Task& task, const Gpu& gpu, const Choice& plain,
                       std::vector<Choice>& choices);

/// The whole pass. Multiply-adds bound it, and the choices differ by a few percent, so this counts
/// the busiest scheduler's work more closely than the shared model of tiles does.
double async_microseconds(const Candidate& candidate);

}  // namespace tcmm::tiled

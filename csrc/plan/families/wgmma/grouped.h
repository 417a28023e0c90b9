#pragma once

#include "core/gpu.h"
#include "core/groups.h"
#include "plan/choice.h"
#include "plan/task.h"

// The family's FamilyRules for grouped products.
namespace tcmm::wgmma {

int preferred_for_groups(const Task& mean, Ragged ragged, const Gpu& gpu);

void choose_height_and_multicast(const Task& mean, const Groups& groups, const Gpu& gpu,
                                 Choice& choice);

}  // namespace tcmm::wgmma

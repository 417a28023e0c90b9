#pragma once

#include "kernels/launch.h"
#include "kernels/routing/jobs.h"

namespace tcmm::routing {

void launch(const Sort& sort, const Queue& queue);
void launch(const Spread& spread, const Queue& queue);
void launch(const Sum& sum, const Queue& queue);
void launch(const Slopes& slopes, const Queue& queue);

}  // namespace tcmm::routing

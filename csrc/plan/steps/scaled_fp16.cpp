#include "plan/steps/scaled_fp16.h"

#include <algorithm>
#include <vector>

#include "plan/schedule/splits.h"

namespace tcmm {
namespace {

constexpr auto kFallback = config_named("wgmma_tf32_128x256");

}  // namespace

Verdict* place_verdict(Arena& arena) { return static_cast<Verdict*>(arena.take(sizeof(Verdict))); }

Pass fallback_of(const Pass& pass, const Gpu& gpu) {
  const Task& task = pass.task;
  const Config& config = kConfigs[kFallback];
  // A split through the workspace is ruled out, since its reduction would run whatever the verdict.
  std::vector<Choice> choices{{.config_index = kFallback,
                               .multicast = pass.choice.multicast,
                               .copy_a = needs_copy(config, task.dtype, task.a),
                               .copy_b = needs_copy(config, task.dtype, task.b)}};
  add_stream_k(task, gpu, Choice(choices[0]), choices);
  Pass fallback = pass;
  adopt(fallback, choices.back(), gpu);
  return fallback;
}

Steps lay_out_fallback(const Pass& fallback, void* workspace) {
  Arena arena(workspace);
  const Verdict* verdict = place_verdict(arena);
  Steps steps = lay_out(fallback, advance(workspace, arena.used()));
  steps.workspace_bytes += arena.used();
  if (verdict != nullptr) steps.condition = {&verdict->needs_tf32, 1};
  return steps;
}

}  // namespace tcmm

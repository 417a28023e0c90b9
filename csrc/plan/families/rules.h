#pragma once

#include <string>
#include <vector>

#include "core/gpu.h"
#include "core/groups.h"
#include "plan/choice.h"
#include "plan/cost/bound.h"
#include "plan/task.h"

namespace tcmm {

class Arena;
struct Pass;
struct Steps;

/// Why a configuration cannot run a task. The later the enumerator, the closer the configuration
/// came to running, and a refusal reports the closest.
enum class Obstacle : uint8_t {
  Dtype,
  Precision,
  NotHopper,
  NotBuilt,
  NotAmpere,
  NoBf16,
  SharedMemory,
  BatchInvariance,
  None,
};

/// All that the planner asks of a kernel family. Each folder beside this file implements it for one
/// family.
class FamilyRules {
 public:
  /// Why this family takes the task without being ranked against the others, or null.
  virtual const char* claim(const Task& /*task*/, const Gpu& /*gpu*/) const { return nullptr; }

  /// Asked once the configuration is known to serve the task's dtype and precision.
  virtual Obstacle obstacle(const Config& config, const Task& task, const Gpu& gpu) const = 0;

  /// Whether the configuration is worth ranking when no kernel is forced.
  virtual bool is_considered(const Config& config, const Task& task, const Gpu& gpu) const = 0;

  /// Adds every sensible variant of `plain`, a choice that has only its configuration and copies
  /// decided.
  virtual void add_choices(const Task& task, const Gpu& gpu, Choice plain,
                           std::vector<Choice>& choices) const = 0;

  /// Microseconds for the whole pass, copies included.
  virtual double estimate(const Candidate& candidate) const = 0;

  /// Lower bounds on the estimates of the variants of `plain`, which spare ranking most of them.
  virtual Bound bound(const Candidate& /*plain*/) const { return {}; }

  /// The factor by which the estimate grows once the card has settled at its power limit.
  virtual double sustained_slowdown(const Task& /*task*/, const Config& /*config*/) const {
    return 1;
  }

  /// How many accumulators share the terms of one output element.
  virtual int64_t accumulators(const Task& /*task*/, const Choice& choice) const {
    return choice.splits;
  }

  /// Completes the steps of a pass, whose operands already point at their copies.
  virtual void add_steps(const Pass& pass, Arena& arena, Steps& steps) const = 0;

  /// Its best configuration for a grouped product, asked only if it has one that suits. The groups'
  /// sizes are unknown, so this is a rule on their `mean`, and not an estimate of time.
  virtual int grouped_config(const Task& /*mean*/, Ragged /*ragged*/, const Gpu& /*gpu*/) const {
    return 0;
  }

  /// Completes a choice that has only its grouped configuration decided.
  virtual void fit_to_groups(const Task& /*mean*/, const Groups& /*groups*/, const Gpu& /*gpu*/,
                             Choice& /*choice*/) const {}

  /// Why this family runs the task, in a user's words.
  virtual std::string reason(const Config& config, const Task& task, const Gpu& gpu) const = 0;

 protected:
  ~FamilyRules() = default;
};

const FamilyRules& cublas_rules();
const FamilyRules& stream_rules();
const FamilyRules& tiled_rules();
const FamilyRules& tiny_rules();
const FamilyRules& wgmma_rules();
const FamilyRules& wmma_rules();

const FamilyRules& rules_of(Family family);

constexpr bool has_half_tensor_cores(Dtype dtype, const Gpu& gpu) {
  return dtype == Dtype::F16 || (dtype == Dtype::BF16 && gpu.code_capability >= 80);
}

}  // namespace tcmm

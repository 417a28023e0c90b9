#include "plan/ranking.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "plan/choice_cache.h"
#include "plan/cost/bound.h"
#include "plan/eligibility.h"
#include "plan/schedule/shape.h"
#include "plan/steps/copy.h"

namespace tcmm {
namespace {

/// The choice that the family makes its variants from, if the configuration can run the task.
std::optional<Choice> plain_choice(const Task& task, int config_index) {
  const Config& config = kConfigs[config_index];
  const Choice plain{.config_index = config_index,
                     .blocks_per_sm = config.blocks_per_sm,
                     .copy_a = needs_copy(config, task.dtype, task.a),
                     .copy_b = needs_copy(config, task.dtype, task.b)};
  if (plain.copy_a && !can_copy(task, config, task.a_matrices, task.m)) return std::nullopt;
  const bool cannot_copy_up = task.gated && !config.facts().casts(task.dtype);
  if (plain.copy_b && (cannot_copy_up || !can_copy(task, config, task.b_matrices, task.n)))
    return std::nullopt;
  return fits_in_a_grid(task, plain) ? std::optional(plain) : std::nullopt;
}

template <class Visitor>
void for_each_plain_choice(const Task& task, const Gpu& gpu, Visitor visit) {
  const Eligibility eligibility(task, gpu);
  for (int index = 0; index < kConfigCount; ++index) {
    if (!eligibility.admits(index)) continue;
    if (const std::optional<Choice> plain = plain_choice(task, index))
      visit(*plain, rules_of(kConfigs[index].family));
  }
}

/// An empty product runs nothing, but is planned, or refused, like the smallest similar product.
Task with_some_work(Task task) {
  if (task.m == 0 || task.n == 0 || task.matrices == 0)
    task.m = task.n = task.k = task.matrices = task.a_matrices = task.b_matrices = 1;
  task.k = std::max<int64_t>(task.k, 1);
  return task;
}

struct Ranking {
  std::optional<Choice> best;
  double microseconds = std::numeric_limits<double>::infinity();

  /// A tie goes to the choice that `candidates` lists first.
  void consider(const Choice& choice, double estimate) {
    const bool wins_tie = best && choice.config_index < best->config_index;
    if (estimate < microseconds || (estimate == microseconds && wins_tie))
      *this = {choice, estimate};
  }
};

/// A configuration that has yet to be ranked.
struct Contender {
  Choice plain;
  Bound bound;
  double slowdown;
  double least = bound.of_all() * slowdown;
};

/// Finds the least of all the candidates' estimates by branch and bound. The most promising
/// configuration goes first, so that the bounds rule out most of the others' choices.
Ranking rank(const Task& task, const Gpu& gpu) {
  thread_local std::vector<Contender> contenders;
  thread_local std::vector<Choice> choices;
  contenders.clear();
  for_each_plain_choice(task, gpu, [&](const Choice& plain, const FamilyRules& rules) {
    contenders.push_back({plain, rules.bound({task, plain, plain.config(), gpu, kCostModel}),
                          rules.sustained_slowdown(task, plain.config())});
  });

  Ranking ranking;
  while (!contenders.empty()) {
    Contender& next = *std::ranges::min_element(contenders, {}, &Contender::least);
    if (next.least > ranking.microseconds) break;
    choices.clear();
    const FamilyRules& rules = rules_of(next.plain.config().family);
    rules.add_choices(task, gpu, next.plain, choices);
    for (const Choice& choice : choices) {
      const Candidate candidate{task, choice, choice.config(), gpu, kCostModel};
      if (next.bound.of(candidate) * next.slowdown <= ranking.microseconds)
        ranking.consider(choice, rules.estimate(candidate) * next.slowdown);
    }
    next = contenders.back();
    contenders.pop_back();
  }
  return ranking;
}

/// The first pass writes `a @ up` unrounded, and the second reads it in its epilogue.
double two_pass_microseconds(const Task& gated, const Gpu& gpu) {
  Task second = gated;
  second.gated = false;
  second.output = {.activates = true, .reads_matrix = true};
  // As `normalise` would, make a single column into a row.
  if (second.n == 1 && second.m > 1) {
    std::swap(second.m, second.n);
    std::swap(second.a, second.b);
    std::swap(second.a_matrices, second.b_matrices);
  }
  Task first = second;
  first.out_dtype = accumulator_of(gated.dtype);
  first.output = {};
  return rank(first, gpu).microseconds + rank(second, gpu).microseconds;
}

std::optional<Choice> choose(const Task& task, const Gpu& gpu) {
  // Only a candidate is known to fit the GPU and to honour the options, batch invariance included.
  if (const std::optional<Measured> measured = find_measured(task, gpu);
      measured && std::ranges::count(candidates(task, gpu), measured->choice) > 0) {
    return measured->choice;
  }
  const Ranking ranking = rank(task, gpu);
  const Options& options = task.options;
  const bool needs_one_pass =
      options.saves_memory || (options.kernel && options.kernel->config_index);
  if (task.gated && ranking.best && !needs_one_pass &&
      two_pass_microseconds(task, gpu) <= ranking.microseconds) {
    return std::nullopt;
  }
  return ranking.best;
}

}  // namespace

std::vector<Choice> candidates(const Task& task, const Gpu& gpu) {
  std::vector<Choice> choices;
  for_each_plain_choice(task, gpu, [&](const Choice& plain, const FamilyRules& rules) {
    rules.add_choices(task, gpu, plain, choices);
  });
  return choices;
}

double ranked_microseconds(const Task& task, const Choice& choice, const Gpu& gpu) {
  const Config& config = choice.config();
  return estimate_microseconds(task, choice, gpu) *
         rules_of(config.family).sustained_slowdown(task, config);
}

std::optional<Choice> best_choice(const Task& task, const Gpu& gpu) {
  thread_local ChoiceCache cache;
  return cache.get(task, gpu, tuning_changes(), [&] { return choose(with_some_work(task), gpu); });
}

std::optional<Measured> tuning_of(const Task& task, const Gpu& gpu) {
  const std::optional<Measured> measured = find_measured(task, gpu);
  return measured && best_choice(task, gpu) == measured->choice ? measured : std::nullopt;
}

void refuse_task(const Task& task, const Gpu& gpu) { Eligibility(task, gpu).refuse_task(); }

}  // namespace tcmm

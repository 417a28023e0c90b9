#include "plan/ranking.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "harness.h"
#include "plan/choice_cache.h"
#include "plan/known_gpus.h"
#include "plan/pass.h"
#include "plan/tuning/shortlist.h"
#include "plan/tuning/text.h"
#include "problems.h"

namespace tcmm::test {
namespace {

Task random_task(Random& random) {
  const auto dtype = static_cast<Dtype>(random.below(3) == 0 ? random.below(9) : random.below(3));
  const int multiple = random.below(3) == 0 ? 1 : 8 << random.below(4);
  const auto size = [&](int limit) { return round_up(random.size(limit), multiple); };
  const std::array sizes{size(16384), size(16384), size(65536)};
  Problem problem = packed_problem(dtype, sizes[0], sizes[1], sizes[2],
                                   random.below(4) == 0 ? random.size(256) : 1);
  if (random.below(3) == 0)
    problem.a = row_major(problem.a.data, dtype, problem.k, problem.m, problem.batch).transposed();
  if (random.below(2) == 0)
    problem.b = row_major(problem.b.data, dtype, problem.n, problem.k, problem.batch).transposed();
  if (is_half(dtype) && random.below(4) == 0) problem.out.dtype = Dtype::F32;
  if (random.below(4) == 0) problem.epilogue.addend = problem.out;
  if (is_half(dtype) && random.below(4) == 0) problem.epilogue.activation = Activation::Relu;
  problem.options.precision = static_cast<Precision>(random.below(4));
  problem.options.batch_invariant = random.below(8) == 0;
  return make_pass(problem).task;
}

Gpu random_gpu(Random& random) {
  constexpr std::array kCards{"H100", "H100", "H100", "H20", "A100", "T4", "RTX 4090"};
  return known_gpu(kCards[random.below(kCards.size())]);
}

Tuning tuning_for(const Gpu& gpu, const Task& task, const Choice& choice) {
  return {std::string(gpu.name), gpu.capability, gpu.sm_count, {{task, {choice, true}}}};
}

// If this fails after a change to an estimate, that family's `bound` has come to exceed it.
TCMM_TEST(ranking_finds_the_least_of_all_estimates) {
  Random random(1);
  for (int count = 0; count < 20000; ++count) {
    const Task task = random_task(random);
    const Gpu gpu = random_gpu(random);
    const std::vector<Choice> all = candidates(task, gpu);
    const auto estimate = [&](const Choice& each) { return ranked_microseconds(task, each, gpu); };
    if (all.empty()) continue;
    const Choice least = std::ranges::min(all, {}, estimate);
    expect(best_choice(task, gpu) == least,
           concat(least.config().name, " for ", task.m, "x", task.n, "x", task.k));
  }
}

TCMM_TEST(the_cache_holds_thousands_of_shapes_until_a_tuning_changes) {
  ChoiceCache cache;
  const Gpu gpu = known_gpu("H100");
  int rankings = 0;
  const auto ask_all = [&](int64_t generation) {
    for (int m = 1; m <= 5000; ++m) {
      const auto choose = [&] { return ++rankings, std::optional(Choice{.splits = m}); };
      expect(cache.get({.m = m, .n = 4096, .k = 4096}, gpu, generation, choose)->splits == m);
    }
  };
  ask_all(0);
  ask_all(0);
  expect(rankings == 5000);
  ask_all(1);
  expect(rankings == 10000);
}

TCMM_TEST(a_shortlist_starts_with_the_plan_and_survives_being_saved) {
  Random random(2);
  for (int count = 0; count < 300; ++count) {
    const Task task = random_task(random);
    const Gpu gpu = random_gpu(random);
    expect(read_task(members_of(task)) == task);
    const std::vector<Choice> choices = shortlist(task, gpu);
    expect(choices.empty() || best_choice(task, gpu) == choices.front());
    for (const Choice& choice : choices) {
      expect(read_choice(members_of(choice), task) == choice, choice.config().name);
      load_tuning(tuning_for(gpu, task, choice));
      expect(best_choice(task, gpu) == choice);
    }
    unload_tunings();
  }
}

TCMM_TEST(a_tuning_cannot_break_batch_invariance) {
  const Gpu gpu = known_gpu("H100");
  Problem problem = packed_problem(Dtype::BF16, 8, 256, 8192);
  const std::vector<Choice> unrestricted = candidates(make_pass(problem).task, gpu);
  problem.options.batch_invariant = true;
  const Task task = make_pass(problem).task;
  for (const Choice& choice : unrestricted) {
    load_tuning(tuning_for(gpu, task, choice));
    const Choice chosen = best_choice(task, gpu).value();
    expect(chosen.split_k == SplitK::None && chosen.config().facts().units == Units::TensorCores);
  }
  unload_tunings();
}

}  // namespace
}  // namespace tcmm::test

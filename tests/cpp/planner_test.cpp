#include "plan/planner.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "core/error.h"
#include "harness.h"
#include "plan/families/tiled/geometry.h"
#include "plan/families/wgmma/geometry.h"
#include "plan/families/wmma/geometry.h"
#include "plan/known_gpus.h"
#include "plan/ranking.h"
#include "plan/schedule/shape.h"
#include "plan/schedule/splits.h"
#include "problems.h"

namespace tcmm::test {
namespace {

constexpr std::array kCards{"T4", "A100", "L4", "RTX 4090", "H20", "H100", "B200", "RTX 5090"};

Problem random_problem(Random& random) {
  const auto dtype = static_cast<Dtype>(random.below(2) == 0 ? random.below(3) : random.below(9));
  const int multiple = random.below(2) == 0 ? 1 : 64;
  const auto size = [&] { return round_up(random.size(16384), multiple); };
  const std::array sizes{size(), size(), size()};
  Problem problem = packed_problem(dtype, sizes[0], sizes[1], sizes[2],
                                   random.below(4) == 0 ? random.size(64) : 1);
  problem.options.precision = static_cast<Precision>(random.below(4));
  return problem;
}

Family family_on(const char* card, Dtype dtype) {
  return make_plan(packed_problem(dtype, 4096, 4096, 4096), known_gpu(card))
      .main.choice.config()
      .family;
}

std::string refusal(const Problem& problem, const Gpu& gpu) {
  try {
    make_plan(problem, gpu);
  } catch (const Refusal& error) {
    return error.what();
  }
  return "";
}

void expect_fit(const Task& task, const Choice& choice, const Gpu& gpu) {
  const Config& config = choice.config();
  if (config.family == Family::Cublas) return;
  expect(choice.splits <= ceil_div(task.k, choice.split_k == SplitK::Block ? 1 : config.tile.k),
         config.name);
  if (choice.split_k == SplitK::Workspace)
    expect(choice.splits * task.matrices * task.m * task.n * 4 <= kMaxSplitBytes);
  if (config.family == Family::Wmma)
    expect(wmma::shared_bytes(config) <= gpu.shared_bytes_per_block);
  if (config.family == Family::Tiled)
    expect(tiled::shared_bytes(config) <= gpu.shared_bytes_per_block);
  if (config.family != Family::Wgmma) return;

  const wgmma::SharedLayout layout = wgmma::shared_layout(task, choice, gpu);
  const int64_t blocks = wgmma::persistent_blocks(work_items(task, choice), choice, gpu);
  expect(gpu.has_hopper_code, config.name);
  expect(layout.stages > (config.facts().pieces > 1 ? 3 : 1),
         "a consumer holds stages while it waits for the next");
  expect(layout.stage_bytes % 1024 == 0 && layout.a_rows % (8 * choice.multicast.n) == 0,
         "the swizzle needs this alignment");
  expect(blocks % choice.cluster_size() == 0 &&
         blocks <= int64_t{gpu.sm_count} * choice.blocks_per_sm);
}

TCMM_TEST(every_candidate_fits_every_card) {
  Random random(5);
  for (int trial = 0; trial < 500; ++trial) {
    const Task task = make_pass(random_problem(random)).task;
    std::vector<Gpu> gpus(kCards.size() + 1, known_gpu("H100"));
    std::ranges::transform(kCards, gpus.begin(), known_gpu);
    gpus.back().sm_count = 1 + random.below(200);
    for (const Gpu& gpu : gpus) {
      const std::vector<Choice> choices = candidates(task, gpu);
      expect(!choices.empty() || task.matrices > 1, gpu.name);
      for (const Choice& choice : choices) expect_fit(task, choice, gpu);
    }
  }
}

TCMM_TEST(defaults_follow_the_card) {
  expect(family_on("H100", Dtype::BF16) == Family::Wgmma);
  expect(family_on("H100", Dtype::F32) == Family::Tiled);
  expect(family_on("H100", Dtype::I32) == Family::Wgmma);
  expect(family_on("H100", Dtype::C64) == Family::Cublas);
  expect(family_on("A100", Dtype::BF16) == Family::Wmma);
  expect(family_on("A100", Dtype::I8) == Family::Tiled);
  expect(family_on("A100", Dtype::F64) == Family::Cublas);
  expect(family_on("T4", Dtype::F16) == Family::Wmma);
  expect(family_on("T4", Dtype::BF16) == Family::Tiled);
  expect(family_on("RTX 5090", Dtype::BF16) == Family::Wmma);
  expect(family_on("B200", Dtype::BF16) == Family::Cublas);
  expect(family_on("B200", Dtype::I32) == Family::Tiled);
}

TCMM_TEST(a_large_gated_product_takes_one_pass) {
  for (const int64_t k : {256, 1024, 4096}) {
    Problem problem = packed_problem(Dtype::BF16, 4096, 6144, k);
    problem.gated = true;
    problem.up = problem.b;
    problem.epilogue.activation = Activation::Silu;
    const Plan plan = make_plan(problem, known_gpu("H100"));
    expect(!plan.up && plan.workspace_bytes == 0);
  }
}

TCMM_TEST(a_carve_out_gets_one_block_an_sm_and_no_early_start) {
  Gpu gpu = known_gpu("H100");
  gpu.sm_count = 116;
  gpu.has_carveout = true;
  gpu.largest_cluster = 2;
  Random random(9);
  for (int trial = 0; trial < 200; ++trial) {
    const Task task = make_pass(random_problem(random)).task;
    for (const Choice& choice : candidates(task, gpu)) {
      if (!choice.config().is_persistent()) continue;
      expect(choice.blocks_per_sm == 1 && choice.cluster_size() <= 2);
      expect(!wgmma::lets_next_kernel_start(work_items(task, choice), choice, gpu));
    }
  }
}

TCMM_TEST(a_mode_other_than_ieee_runs_only_where_it_is_permitted) {
  Random random(10);
  for (int trial = 0; trial < 500; ++trial) {
    const Task task = make_pass(random_problem(random)).task;
    for (const Choice& choice : candidates(task, known_gpu("H100"))) {
      const Precision mode = choice.config().facts().precision;
      expect(choice.config().serves(task.dtype));
      expect(mode == Precision::Ieee || mode == task.options.precision);
    }
  }
}

TCMM_TEST(a_build_without_hopper_code_still_plans) {
  Gpu gpu = known_gpu("H100");
  gpu.has_hopper_code = false;
  Problem problem = packed_problem(Dtype::BF16, 512, 512, 512);
  expect(make_plan(problem, gpu).uses(Family::Wmma));
  gpu.code_capability = 75;
  expect(make_plan(problem, gpu).uses(Family::Tiled));
  problem.options.kernel = ForcedKernel{Family::Wgmma};
  expect(refusal(problem, gpu).find("TORCH_CUDA_ARCH_LIST") != std::string::npos);
}

TCMM_TEST(batch_invariance_fixes_the_arithmetic_whatever_the_shape) {
  Random random(6);
  for (int trial = 0; trial < 200; ++trial) {
    const Problem sample = random_problem(random);
    if (is_integer(sample.a.dtype)) continue;
    std::set<Math> kinds;
    for (int other = 0; other < 10; ++other) {
      Problem problem = packed_problem(sample.a.dtype, random.size(8192), random.size(8192),
                                       sample.k, random.size(8));
      problem.options = {.precision = sample.options.precision, .batch_invariant = true};
      const Choice choice =
          make_plan(problem, known_gpu(kCards[trial % kCards.size()])).main.choice;
      expect(choice.splits == 1 && choice.config().family != Family::Cublas);
      const Math math = choice.config().math;
      kinds.insert(math == Math::FmaF32Only ? Math::FmaF32 : math);
    }
    expect(kinds.size() == 1);
  }
}

TCMM_TEST(workspace_holds_only_padded_copies_and_partial_sums) {
  const Gpu gpu = known_gpu("H100");
  expect(make_plan(packed_problem(Dtype::BF16, 8192, 8192, 8192), gpu).workspace_bytes == 0);
  Random random(7);
  for (int trial = 0; trial < 1000; ++trial) {
    const std::array sizes{random.size(16384), random.size(16384), random.size(16384)};
    const auto [m, n, k] = sizes;
    const Plan plan = make_plan(packed_problem(Dtype::F16, m, n, k), gpu);
    const int64_t padded = 2 * (m * round_up(k, 64) + k * round_up(n, 64)) + 1024;
    const SplitK split_k = plan.main.choice.split_k;
    const bool passes_sums = split_k == SplitK::Workspace || split_k == SplitK::Stream;
    expect(plan.workspace_bytes <= padded + (passes_sums ? kMaxSplitBytes : 0));
  }
}

TCMM_TEST(float32_and_integers_take_at_most_1_6_times_their_operands) {
  Random random(8);
  for (int trial = 0; trial < 2000; ++trial) {
    const Dtype dtype = std::array{Dtype::F32, Dtype::F32, Dtype::I8, Dtype::I32}[trial % 4];
    const std::array sizes{64 + random.size(8192), 64 + random.size(8192), 64 + random.size(8192)};
    const auto [m, n, k] = sizes;
    Problem problem = packed_problem(dtype, m, n, k);
    problem.options.precision = trial % 4 == 0 ? Precision::Bf16x6 : Precision::Fp16x3;
    const int64_t workspace = make_plan(problem, known_gpu("H100")).workspace_bytes;
    // The fp32 modes also record a bit for each element of the output's tiles.
    const int64_t record = dtype == Dtype::F32 ? round_up(m, 128) * round_up(n, 128) / 7 : 0;
    expect(10 * (workspace - record) <= 16 * (m + n) * k * size_of(dtype),
           concat(name_of(dtype), " ", m, " ", n, " ", k));
  }
}

TCMM_TEST(refusals_name_their_cause) {
  const Gpu gpu = known_gpu("H100");
  expect(refusal(packed_problem(Dtype::F16, int64_t{1} << 31, 2, 2), gpu).find("at most") !=
         std::string::npos);
  Problem problem = packed_problem(Dtype::F32, 64, 64, 64);
  problem.options.kernel = ForcedKernel{Family::Wmma};
  expect(refusal(problem, gpu).find("takes float16, bfloat16, not float32") != std::string::npos);
  problem.options.kernel = ForcedKernel{Family::Wgmma};
  expect(refusal(problem, gpu).find("bf16x6") != std::string::npos);
  problem.options = {.kernel = ForcedKernel{Family::Cublas}, .batch_invariant = true};
  expect(refusal(problem, gpu).find("batch_invariant") != std::string::npos);
}

}  // namespace
}  // namespace tcmm::test

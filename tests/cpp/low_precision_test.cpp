#include <set>

#include "harness.h"
#include "plan/families/wgmma/geometry.h"
#include "plan/known_gpus.h"
#include "plan/packed.h"
#include "plan/planner.h"
#include "plan/ranking.h"
#include "plan/scaled.h"
#include "problems.h"

namespace tcmm::test {
namespace {

void expect_choices_fit(const Task& task) {
  const Gpu gpu = known_gpu("H100");
  const std::vector<Choice> choices = candidates(task, gpu);
  expect(!choices.empty());
  for (const Choice& choice : choices) {
    if (choice.config().family != Family::Wgmma) continue;
    const wgmma::SharedLayout layout = wgmma::shared_layout(task, choice, gpu);
    // Two warpgroups that take turns need this many.
    expect(layout.stages >= 3);
    expect(layout.stage_bytes % wgmma::kBarrierBytes == 0);
  }
}

TCMM_TEST(every_choice_for_codes_has_enough_stages) {
  for (const int64_t m : {1, 100, 5000}) {
    Problem problem = packed_problem(Dtype::Code8, m, 4096, 4096);
    problem.out.dtype = Dtype::BF16;
    for (const int row_bits : {0, kScaleBlockBits}) {
      for (const bool varies : {false, true})
        expect_choices_fit(make_scaled_pass({problem, {}, {.row_bits = row_bits}, varies}).task);
    }
  }
}

TCMM_TEST(every_choice_for_a_packed_weight_has_enough_stages) {
  for (const int64_t m : {1, 100, 5000}) {
    for (const WeightFormat format : {WeightFormat::Int4, WeightFormat::Fp8}) {
      const PackedWeight weight{.format = format, .group_bits = 5, .padded_k = 4096};
      expect_choices_fit(
          make_packed_pass(packed_problem(Dtype::F16, m, 4096, 4096), {{weight}}).task);
    }
  }
}

TCMM_TEST(a_packed_layout_gives_each_code_its_own_bits) {
  for (const WeightFormat format : {WeightFormat::Int4, WeightFormat::Int8}) {
    const PackedWeight weight{.format = format, .padded_k = 256};
    std::set<int64_t> places;
    for (int element = 0; element < 256 * 256; ++element)
      places.insert(weight.bit_of(element / 256, element % 256) / bits_of(format));
    expect(places.size() == size_t{256} * 256 && *places.rbegin() == 256 * 256 - 1);
  }
}

TCMM_TEST(fp8_runs_only_where_it_repays_its_casts) {
  const auto math_for = [](int64_t m, bool batch_invariant) {
    Problem problem = packed_problem(Dtype::BF16, m, 8192, 8192);
    problem.options = {.precision = Precision::Fp8, .batch_invariant = batch_invariant};
    return make_plan(problem, known_gpu("H100")).main.choice.config().math;
  };
  expect(math_for(8192, false) == Math::Fp8);
  expect(math_for(8192, true) == Math::Half);
  expect(math_for(64, false) == Math::Half);
}

}  // namespace
}  // namespace tcmm::test

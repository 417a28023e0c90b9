#include <array>

#include "harness.h"
#include "plan/families/rules.h"
#include "plan/families/stream/geometry.h"
#include "plan/known_gpus.h"
#include "plan/planner.h"
#include "plan/ranking.h"
#include "problems.h"

namespace tcmm::test {
namespace {

Family family_of(const Problem& problem, const char* card = "H100") {
  return make_plan(problem, known_gpu(card)).main.choice.config().family;
}

TCMM_TEST(vectors_stream_in_every_real_float_dtype) {
  for (const Dtype dtype : {Dtype::BF16, Dtype::F32, Dtype::F64}) {
    for (const Problem& problem :
         {packed_problem(dtype, 1, 1, 1 << 20), packed_problem(dtype, 1, 1, 1 << 24),
          packed_problem(dtype, 12, 1, 1 << 20)}) {
      const Plan plan = make_plan(problem, known_gpu("H100"));
      expect(plan.uses(Family::Stream), name_of(dtype));
      expect(plan.main.segment_length == 0, "each thread's sum is short already");
    }
  }
}

TCMM_TEST(cublas_keeps_most_float64_and_complex_products) {
  expect(family_of(packed_problem(Dtype::F64, 4096, 4096, 256)) == Family::Cublas);
  expect(family_of(packed_problem(Dtype::F64, 4096, 1, 4096)) == Family::Cublas);
  expect(family_of(packed_problem(Dtype::F64, 4096, 4096, 8)) == Family::Stream);
  expect(family_of(packed_problem(Dtype::F64, 4096, 4096, 8), "A100") == Family::Cublas);
  expect(family_of(packed_problem(Dtype::C64, 4096, 1, 4096)) == Family::Cublas);
  expect(family_of(packed_problem(Dtype::C64, 3, 3, 3, 100000)) == Family::Tiny);
}

TCMM_TEST(a_float64_batch_that_broadcasts_both_ways_takes_one_launch) {
  Problem problem = packed_problem(Dtype::F64, 4, 4, 4, 256);
  problem.batch.extent[1] = 256;
  problem.b.batch_stride = {{0, 16, 0}};
  problem.out = row_major(problem.out.data, Dtype::F64, 4, 4, problem.batch);
  expect(family_of(problem) != Family::Cublas);
}

TCMM_TEST(a_stream_choice_fits_its_block_and_counts_its_accumulators) {
  Random random(11);
  for (int trial = 0; trial < 500; ++trial) {
    const Dtype dtype = std::array{Dtype::F16, Dtype::F32, Dtype::F64}[trial % 3];
    const std::array sizes{random.size(4096), random.size(40), random.size(1 << 20)};
    Problem problem = packed_problem(dtype, sizes[0], sizes[1], sizes[2], random.size(30));
    problem.options.kernel = ForcedKernel{Family::Stream};
    const Task task = make_pass(problem).task;
    for (const Choice& choice : candidates(task, known_gpu("H100"))) {
      const int slices = stream::slices_of(task, choice);
      expect(std::has_single_bit<unsigned>(slices), choice.config().name);
      expect(slices <= stream::most_slices(choice.config()), choice.config().name);
      expect(stream_rules().accumulators(task, choice) >= choice.splits);
    }
  }
}

}  // namespace
}  // namespace tcmm::test

// The steps that surround the GEMM of bf16x6 and fp16x3.
#include <bit>

#include "harness.h"
#include "plan/known_gpus.h"
#include "plan/planner.h"
#include "plan/steps/real_form.h"
#include "plan/steps/retry.h"
#include "problems.h"

namespace tcmm::test {
namespace {

Problem in_fp16x3(Dtype dtype, int64_t m, int64_t n, int64_t k, int64_t matrices = 1) {
  Problem problem = packed_problem(dtype, m, n, k, matrices);
  problem.options.precision = Precision::Fp16x3;
  return problem;
}

Plan on_h100(const Problem& problem) { return make_plan(problem, known_gpu("H100")); }

TCMM_TEST(only_a_large_product_that_may_vary_with_its_batch_has_a_retry) {
  Problem large = in_fp16x3(Dtype::F32, 4096, 4096, 4096);
  expect(has_retry(on_h100(large).main));
  expect(!has_retry(on_h100(in_fp16x3(Dtype::F32, 512, 512, 512)).main));
  expect(!has_retry(on_h100(in_fp16x3(Dtype::F32, 8192, 768, 50304)).main), "too much memory");
  large.options.batch_invariant = true;
  expect(!has_retry(on_h100(large).main));
}

TCMM_TEST(a_retry_s_planes_end_before_the_next_part_of_the_workspace) {
  const Pass pass = on_h100(in_fp16x3(Dtype::F32, 1501, 1403, 1276, 3)).main;
  const Steps retry = retry_of(pass, lay_out(pass, unknown_workspace())).steps;
  const auto expect_before = [](const Operand& planes, const void* next) {
    const Matrix& matrix = planes.matrix;
    expect(matrix.batch_stride[0] == int64_t{kRetryPlanes} * planes.rows * matrix.row_stride);
    expect(std::bit_cast<intptr_t>(advanced(matrix, 3 * matrix.batch_stride[0]).data) <=
           std::bit_cast<intptr_t>(next));
  };
  expect_before(retry.gemm.a, retry.gemm.b.matrix.data);
  expect_before(retry.gemm.b, retry.a_copy.ranges);
  expect(retry.condition.present() && retry.condition.least > 0);
}

TCMM_TEST(complex64_takes_the_real_form_where_a_split_mode_pays) {
  Problem large = in_fp16x3(Dtype::C64, 2048, 2048, 2048);
  expect(on_h100(large).in_real_form && !on_h100(large).uses(Family::Cublas));
  expect(!make_plan(large, known_gpu("A100")).in_real_form);
  expect(!on_h100(in_fp16x3(Dtype::C64, 64, 64, 64)).in_real_form);
  expect(!on_h100(in_fp16x3(Dtype::C64, 1, 4096, 4096)).in_real_form);
  expect(!on_h100(in_fp16x3(Dtype::C128, 2048, 2048, 2048)).in_real_form);
  large.options.saves_memory = true;
  expect(!on_h100(large).in_real_form);
}

TCMM_TEST(the_real_form_adds_a_pass_only_for_an_epilogue_that_mixes_the_parts) {
  Problem problem = in_fp16x3(Dtype::C64, 300, 200, 100);
  problem.epilogue = {.alpha = {.real = 2}, .addend = problem.out};
  const RealForm plain = real_form(make_pass(problem), unknown_workspace());
  expect(plain.product.m == 300 && plain.product.n == 400 && plain.product.k == 200);
  expect(!plain.epilogue && plain.a_copy.kind == CopyKind::None);
  problem.epilogue.beta = {.imag = 1};
  expect(real_form(make_pass(problem), unknown_workspace()).epilogue.has_value());
}

}  // namespace
}  // namespace tcmm::test

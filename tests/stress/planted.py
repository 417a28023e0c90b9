"""The faults that `python -m tests.stress.faults` plants, and the tests that must catch each."""

from typing import NamedTuple

from scripts.build import ROOT


class Fault(NamedTuple):
    """A planted bug. It only gives wrong values: no access out of bounds, and no hang."""

    source: str
    right: str
    wrong: str
    test_file: str
    test_names: str  # For pytest's -k
    compiled_in: str | None = None  # For a header, the source that is compiled again

    def patched_source(self):
        text = (ROOT / self.source).read_text()
        if (count := text.count(self.right)) != 1:
            raise ValueError(f"{self.source} must hold {self.right!r} once, not {count} times")
        return text.replace(self.right, self.wrong)


FAULTS = {
    "dropped_k_tail": Fault(
        "csrc/plan/pass.cpp",
        ".k = problem.k,",
        ".k = problem.k > 128 ? problem.k / 128 * 128 : problem.k,",
        "tests/gpu/test_shapes.py",
        "test_layouts_on_exact_and_normal_data and wmma",
    ),
    "missing_barrier_wait": Fault(
        "csrc/kernels/wmma/wmma.cu",
        "__syncthreads();\n      }\n      if (more) {",
        "}\n      if (more) {",
        "tests/gpu/test_configurations.py",
        "wmma and (test_more_tiles or test_long_sums)",
    ),
    "32_bit_offset": Fault(
        "csrc/plan/layout.cpp",
        "if (rows == 1) operand.matrix.row_stride =",
        "operand.matrix.row_stride %= (int64_t{1} << 32) / size_of(matrix.dtype);\n"
        "  if (rows == 1) operand.matrix.row_stride =",
        "tests/gpu/test_sizes.py",
        "test_row_strides_past_32_bits",
    ),
    "swapped_stride_in_backward": Fault(
        "csrc/ops/autograd/derivatives.cpp",
        "form.column_major ? result.transpose(-2, -1) :",
        "form.column_major ? result.view_as(result.transpose(-2, -1)) :",
        "tests/gpu/test_autograd.py",
        "test_gradients_of_exact_data and wmma",
    ),
    "unwritten_edge_tile": Fault(
        "csrc/plan/pass.cpp",
        "{.m = problem.m,",
        "{.m = problem.m > 256 ? problem.m / 256 * 256 : problem.m,",
        "tests/gpu/test_shapes.py",
        "test_layouts_on_exact_and_normal_data and wmma",
    ),
    "stream_drops_a_line": Fault(
        "csrc/kernels/stream/patch.cuh",
        "if (i < lines) lines_[i] =",
        "if (i + 1 < lines) lines_[i] =",
        "tests/gpu/test_configurations.py",
        "test_tile_edges and stream",
        "csrc/kernels/stream/stream.cu",
    ),
    "half_fragments_drop_a_pair": Fault(
        "csrc/kernels/stream/half_fragments.cuh",
        "length > 2,",
        "length > 4,",
        "tests/gpu/test_thin.py",
        "test_whole_quads",
        "csrc/kernels/stream/stream.cu",
    ),
    "async_tile_drops_a_k_tail": Fault(
        "csrc/kernels/tiled/async/mainloop.cuh",
        "} while (a.address < end);",
        "} while (a.address + kUnroll * kLineBytes <= end);",
        "tests/gpu/test_configurations.py",
        "test_tile_edges and tiled_async",
        "csrc/kernels/tiled/async/async.cu",
    ),
    "tf32_forgets_earlier_spans": Fault(
        "csrc/kernels/wgmma/math/tf32.cuh",
        "add(accum, totals);",
        "totals[0][0] = 0;\nadd(accum, totals);",
        "tests/gpu/test_tf32.py",
        "test_a_small_tile_hardly_truncates_a_long_sum",
        "csrc/kernels/wgmma/shard_2.cu",
    ),
    "swapped_tile_adds_the_row_above": Fault(
        "csrc/kernels/wgmma/store/box_layout.cuh",
        "load_shared_float(place + kLineBytes)",
        "load_shared_float(place)",
        "tests/gpu/test_swapped.py",
        "test_every_height and tf32",
        "csrc/kernels/wgmma/shard_0.cu",
    ),
    "slope_drops_the_last_row": Fault(
        "csrc/kernels/wgmma/store/sloping.cuh",
        "rows_left > i % 2 * 8 ?",
        "rows_left > i % 2 * 8 + 1 ?",
        "tests/ops/test_slope_product.py",
        "test_each_epilogue_on_hopper",
        "csrc/kernels/wgmma/shard_1.cu",
    ),
    "exponentials_count_a_class_too_many": Fault(
        "csrc/kernels/wgmma/store/exponential.cuh",
        "column_of(i) >= end",
        "column_of(i) > end",
        "tests/cross_entropy/test_exponentials.py",
        "test_rows_of_any_length",
        "csrc/kernels/wgmma/shard_0.cu",
    ),
    "loss_keeps_a_stale_peak": Fault(
        "csrc/kernels/cross_entropy/kernel.cuh",
        "exponentials *= exp_approx(old_peak - peak);",
        "",
        "tests/cross_entropy/test_values.py",
        "test_rows_of_any_length and cuda",
        "csrc/kernels/cross_entropy/cross_entropy.cu",
    ),
    "grouped_bias_of_another_column": Fault(
        "csrc/kernels/wgmma/store/fitted.cuh",
        "bias[i / 2 % 2]",
        "bias[i % 2]",
        "tests/experts/test_grouped_kernels.py",
        "test_a_bias_and_a_wide_result and swapped",
        "csrc/kernels/wgmma/grouped/grouped.cu",
    ),
    "routing_counts_a_slot_twice": Fault(
        "csrc/kernels/routing/rows.cu",
        "first + i < slots.per_token && !slot.is_skipped",
        "!slot.is_skipped",
        "tests/experts/test_expert_kernels.py",
        "test_unusual_routing and cuda",
    ),
    "few_tokens_drop_a_repeated_expert": Fault(
        "csrc/kernels/few_tokens/routing.cuh",
        "weight += weights_[other];",
        "weight = weights_[other];",
        "tests/experts/test_few_tokens.py",
        "test_every_count_of_tokens",
        "csrc/kernels/few_tokens/few_tokens.cu",
    ),
    "fp8_scale_of_another_row": Fault(
        "csrc/kernels/wgmma/math/promotion.cuh",
        "rows_[i / 2 % 2]",
        "rows_[i % 2]",
        "tests/fp8/test_scaled_kernels.py",
        "test_edges_and_tails",
        "csrc/kernels/wgmma/shard_3.cu",
    ),
    "cast_leaves_a_tail_unwritten": Fault(
        "csrc/kernels/to_fp8/tile.cuh",
        "write_codes(k < k_, 0,",
        "write_codes(k + kTermsPerThread <= k_, 0,",
        "tests/fp8/test_precision_kernels.py",
        "test_each_layout",
        "csrc/kernels/to_fp8/to_fp8.cu",
    ),
    "decoding_with_the_first_groups_scale": Fault(
        "csrc/kernels/wgmma/math/decoding.cuh",
        "groups_[16 * step / kGroup]",
        "groups_[0]",
        "tests/quantization/test_packed_kernels.py",
        "test_edges_and_tails and wgmma",
        "csrc/kernels/wgmma/shard_4.cu",
    ),
    "expanding_with_the_first_groups_scale": Fault(
        "csrc/kernels/expand/expand.cu",
        "first_k + 16 * step) / 4]",
        "first_k) / 4]",
        "tests/quantization/test_packed_kernels.py",
        "test_the_gradient_expands_the_weight_exactly and cuda",
    ),
    "backend_gates_another_input": Fault(
        "torch_tcmm/compiler/epilogues.py",
        "and same_value(up.a, gate.a)",
        "",
        "tests/compiler/test_products.py",
        "test_a_factor_that_is_no_gate",
    ),
}

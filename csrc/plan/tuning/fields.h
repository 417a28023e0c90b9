#pragma once

#include <string>
#include <string_view>

#include "plan/choice.h"
#include "plan/task.h"

// The names that a tuning file gives the parts of a Task and of a Choice. This is the only list of
// them, and a released name never changes. Each function takes its struct apart, so it stops
// compiling when the struct gains a member. Name a new member in a call to `visit.optional`, which
// leaves it at its default when a file lacks it.
namespace tcmm {

constexpr std::string_view name_of(SplitK split_k) {
  switch (split_k) {
    case SplitK::None: return "none";
    case SplitK::Workspace: return "workspace";
    case SplitK::Cluster: return "cluster";
    case SplitK::Block: return "block";
    case SplitK::Stream: return "stream";
  }
  return {};
}

/// An index into `kConfigs`, which is saved as the configuration's name.
struct ConfigIndex {
  int& value;
};

template <class Visitor>
void for_each_field(const std::string& operand, Access& access, Visitor& visit) {
  auto& [k_major, contiguous, aligned, word_aligned, far_apart] = access;
  visit(operand + ".k_major", k_major);
  visit(operand + ".contiguous", contiguous);
  visit(operand + ".aligned", aligned);
  visit(operand + ".word_aligned", word_aligned);
  visit(operand + ".far_apart", far_apart);
}

template <class Visitor>
void for_each_field(OutputAccess& output, Visitor& visit) {
  auto& [fits_registers, aligned, activates, reads_matrix, slopes, exponentiates] = output;
  visit("out.fits_registers", fits_registers);
  visit("out.aligned", aligned);
  visit("out.activates", activates);
  visit("out.reads_matrix", reads_matrix);
  visit.optional("out.slopes", slopes);
  visit.optional("out.exponentiates", exponentiates);
}

template <class Visitor>
void for_each_field(Options& options, Visitor& visit) {
  auto& [precision, kernel, batch_invariant, forbids_split_k, saves_memory] = options;
  visit("precision", precision);
  visit("batch_invariant", batch_invariant);
  visit("forbids_split_k", forbids_split_k);
  visit.optional("kernel", kernel);
  visit.optional("saves_memory", saves_memory);
}

template <class Visitor>
void for_each_field(Task& task, Visitor& visit) {
  auto& [m, n, k, matrices, a_matrices, b_matrices, dtype, out_dtype, a, b, up, output, gated,
         slabs, joined_grain, scaling, span, has_other_codes, weight_format, options] = task;
  visit("m", m);
  visit("n", n);
  visit("k", k);
  visit("matrices", matrices);
  visit("a.matrices", a_matrices);
  visit("b.matrices", b_matrices);
  visit("dtype", dtype);
  visit("out.dtype", out_dtype);
  visit("gated", gated);
  visit("slabs", slabs);
  visit.optional("joined_grain", joined_grain);
  visit.optional("scaling", scaling);
  visit.optional("span", span);
  visit.optional("has_other_codes", has_other_codes);
  visit.optional("weight_format", weight_format);
  for_each_field("a", a, visit);
  for_each_field("b", b, visit);
  if (gated) for_each_field("up", up, visit);
  for_each_field(output, visit);
  for_each_field(options, visit);
}

template <class Visitor>
void for_each_field(Choice& choice, Visitor& visit) {
  auto& [config_index, splits, split_k, multicast, blocks_per_sm, blocked_raster, copy_a, copy_b,
         rows] = choice;
  ConfigIndex config{config_index};
  visit("config", config);
  visit("splits", splits);
  visit("split_k", split_k);
  visit("multicast.m", multicast.m);
  visit("multicast.n", multicast.n);
  visit("blocks_per_sm", blocks_per_sm);
  visit("blocked_raster", blocked_raster);
  visit("a.copied", copy_a);
  visit("b.copied", copy_b);
  visit.optional("rows", rows);
}

}  // namespace tcmm

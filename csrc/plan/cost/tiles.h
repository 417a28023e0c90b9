#pragma once

#include <optional>

#include "plan/cost/candidate.h"

// The model of a kernel whose blocks walk tiles along K. A step is one K tile.
namespace tcmm {

/// What one step loads of an operand.
struct StepLoad {
  double bytes;
  int64_t pitch;       ///< In bytes
  double readers = 1;  ///< The blocks that one read from L2 serves

  /// Whether lines cross 128-byte cache lines, and so take two requests each.
  bool straddles() const { return pitch > 128 && pitch % 128 != 0; }
  double megabytes() const { return bytes / kMegabyte; }
};

/// A family's description of its kernel's work. Times are in microseconds, as in BlockCosts.
struct TileWork {
  int64_t items;
  double steps;  ///< Per work item
  StepLoad a;
  StepLoad b;
  double step;
  double step_alone;
  double step_energy;
  double store;
  double queueing = 0;          ///< The time that L2 takes to serve lines that all blocks want
  double extra_dram = 0;        ///< As a fraction
  std::optional<double> start;  ///< Replaces the cost of a late start
  /// Set if an epilogue overlaps the next mainloop. If it outlasts that mainloop, this share of the
  /// excess counts.
  std::optional<double> exposed_store;
};

/// The kernel's time after its start-up.
double tile_microseconds(const Candidate& candidate, const TileWork& work);

/// The whole pass, for a kernel with a block for each tile. `word_loads` is the extra time of a
/// step whose lines are aligned to 4 bytes only.
double per_block_microseconds(const Candidate& candidate, const BlockCosts& costs,
                              double word_loads);

/// The load of an operand with `rows` rows, before any cost of its pitch.
StepLoad step_load(const Candidate& candidate, int64_t rows, int tile_rows, const Access& access,
                   bool copied);

/// The extra bytes that a load's pitch costs, as a fraction.
double pitch_extra(const Candidate& candidate, const StepLoad& load);

/// The slowdown from reading lines in place that are not aligned to 16 bytes. `word_extra` applies
/// to lines aligned to 4 bytes, and `element_extra` to all others.
double unaligned_factor(const Candidate& candidate, double word_extra, double element_extra);

/// The factor by which the task's epilogue exceeds a plain store.
double epilogue_factor(const Candidate& candidate);

}  // namespace tcmm

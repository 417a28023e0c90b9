#pragma once

#include <optional>

#include "core/scales.h"
#include "plan/layout.h"
#include "plan/steps/arena.h"

// precision="fp8" casts half-precision operands to K-major e4m3. Each span of each row has its own
// scale, a power of two. So no row can affect another, and one pass finds and applies the scales.
namespace tcmm {

struct Pass;
struct Steps;

/// A longer span would be faster, but tensor cores truncate, and a sum of one sign falls short in
/// proportion to its span.
constexpr int kCastSpanBits = 2;
constexpr int kCastSpan = kScaleBlock << kCastSpanBits;

struct Cast {
  Operand source;
  int k = 0;
  Matrix codes;   ///< Its rows are padded to whole chunks
  Matrix scales;  ///< As Scale::factors
  Batch batch;    ///< The distinct matrices
};

/// One launch casts all of a product's operands.
struct Casts {
  static constexpr int kMost = 3;

  Cast of[kMost];
  /// A later product's cast of the transpose of the same operand. It shares the read from memory.
  std::optional<Cast> transposed[kMost];
  int count = 0;
};

/// Places the codes and the scales, and points the GEMM at them.
void add_casts(const Pass& pass, Arena& arena, Steps& steps);

/// Moves casts into the launch of `earlier`, which may not write their operands. An operand of both
/// is read once. Each needs the other's workspace, and `later` may not have taken on casts itself.
void share_casts(Steps& earlier, Steps& later);

}  // namespace tcmm

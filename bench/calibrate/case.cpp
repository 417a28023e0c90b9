#include "case.h"

#include <algorithm>
#include <array>
#include <iostream>

#include "core/enumerators.h"
#include "core/error.h"
#include "plan/layout.h"
#include "plan/names.h"
#include "plan/packed.h"
#include "plan/scaled.h"

namespace tcmm::calibrate {
namespace {

int64_t bytes_of(const Case& product, int64_t rows) {
  return round_up(product.batch * rows * product.k * size_of(product.dtype), 512);
}

Pass scaled_pass(const Problem& problem, const std::string& form, void* scales) {
  const bool varies_along_k = form == "blocks" || form == "lines";
  const auto scale = [&](int64_t rows, int row_bits) {
    return Scale{{scales, 1, varies_along_k ? ceil_div(rows, 1 << row_bits) : 0}, row_bits};
  };
  return make_scaled_pass({problem, scale(problem.m, 0),
                           scale(problem.n, form == "blocks" ? kScaleBlockBits : 0), varies_along_k,
                           form == "fast"});
}

Pass packed_pass(const Problem& problem, const std::string& form, const void* scales) {
  return make_packed_pass(problem,
                          {{{problem.b.data, scales, parse_weight_format(form), kScaleBlockBits,
                             static_cast<int>(round_up(problem.k, PackedWeight::kSide))}}});
}

}  // namespace

int64_t Case::input_bytes() const {
  if (is_packed())
    return bytes_of(*this, m) + bytes_of(*this, n) * bits_of(parse_weight_format(form)) / 16;
  return bytes_of(*this, m) + bytes_of(*this, n) * (has("gated") ? 2 : 1);
}

Pass Case::pass(void* inputs, void* scales, void* out) const {
  Problem result{.m = m, .n = n, .k = k, .batch = {{{batch, 1, 1}}}};
  const auto operand = [&](int64_t offset, char order, int64_t rows, int64_t cols) {
    void* data = advance(inputs, offset);
    return order == 'N' ? row_major(data, dtype, rows, cols, result.batch)
                        : row_major(data, dtype, cols, rows, result.batch).transposed();
  };
  result.a = operand(0, layout.at(0), m, k);
  result.b = operand(bytes_of(*this, m), layout.at(1), k, n);
  result.out = row_major(out, out_dtype(), m, n, result.batch);
  if (is_packed()) return packed_pass(result, form, scales);
  if (dtype == Dtype::Code8) return scaled_pass(result, form, scales);
  constexpr std::array kWithoutMode{"plain", "wide", "gelu", "residual", "gated"};
  if (std::ranges::find(kWithoutMode, kind()) == kWithoutMode.end())
    result.options.precision = parse_precision(kind());
  if (has("gelu")) {
    result.epilogue.addend = row_major(result.b.data, dtype, 1, 0, {});
    result.epilogue.activation = Activation::Gelu;
  } else if (has("residual")) {
    result.epilogue.residual = result.out;
    result.epilogue.residual.data = advance(inputs, input_bytes());
  } else if (has("gated")) {
    result.gated = true;
    result.up = operand(bytes_of(*this, m) + bytes_of(*this, n), layout.at(1), k, n);
    result.epilogue.activation = Activation::Silu;
  }
  return make_pass(result);
}

std::istream& operator>>(std::istream& in, Case& product) {
  std::string dtype;
  in >> dtype >> product.layout >> product.batch >> product.m >> product.n >> product.k >>
      product.form;
  if (!in) return in;
  const auto* found =
      std::ranges::find(kEnumerators<Dtype>, dtype, [](Dtype each) { return name_of(each); });
  if (found == kEnumerators<Dtype>.end()) fail("unknown dtype '", dtype, "'");
  product.dtype = *found;
  if (std::min({product.batch, product.m, product.n, product.k}) < 1)
    fail("every size of a case must be at least 1");
  return in;
}

std::ostream& operator<<(std::ostream& out, const Case& product) {
  return out << name_of(product.dtype) << ' ' << product.layout << ' ' << product.batch << ' '
             << product.m << ' ' << product.n << ' ' << product.k << ' ' << product.form;
}

std::string name_of(const Choice& choice) {
  std::string name(choice.config().name);
  if (choice.multicast.blocks() > 1)
    name += concat('@', choice.multicast.m, 'x', choice.multicast.n);
  if (choice.rows > 0) name += concat(",rows=", choice.rows);
  switch (choice.split_k) {
    case SplitK::None: break;
    case SplitK::Workspace: name += concat(",workspace=", choice.splits); break;
    case SplitK::Cluster: name += concat(",cluster=", choice.splits); break;
    case SplitK::Block: name += concat(",block=", choice.splits); break;
    case SplitK::Stream: name += ",stream"; break;
  }
  if (choice.blocks_per_sm > 1) name += concat(",per_sm=", choice.blocks_per_sm);
  if (choice.config().transposes() && choice.copy_a) name += ",copy_a";
  if (choice.config().transposes() && choice.copy_b) name += ",copy_b";
  if (choice.blocked_raster) name += ",blocked";
  return name;
}

}  // namespace tcmm::calibrate

#include "case.h"

#include <algorithm>
#include <iostream>

#include "core/error.h"
#include "plan/layout.h"
#include "plan/names.h"

namespace tcmm::calibrate {
namespace {

int64_t bytes_of(const Case& product, int64_t rows) {
  return round_up(product.batch * rows * product.k * size_of(product.dtype), 512);
}

}  // namespace

int64_t Case::input_bytes() const {
  return bytes_of(*this, m) + bytes_of(*this, n) * (form == "gated" ? 2 : 1);
}

Problem Case::problem(void* inputs, void* out) const {
  Problem result{.m = m, .n = n, .k = k, .batch = {{{batch, 1, 1}}}};
  const auto operand = [&](int64_t offset, char order, int64_t rows, int64_t cols) {
    void* data = advance(inputs, offset);
    return order == 'N' ? packed(data, dtype, rows, cols, result.batch)
                        : packed(data, dtype, cols, rows, result.batch).transposed();
  };
  result.a = operand(0, layout.at(0), m, k);
  result.b = operand(bytes_of(*this, m), layout.at(1), k, n);
  result.out = packed(out, out_dtype(), m, n, result.batch);
  if (form == "gelu") {
    result.epilogue.addend = packed(result.b.data, dtype, 1, 0, {});
    result.epilogue.activation = Activation::Gelu;
  } else if (form == "residual") {
    result.epilogue.residual = result.out;
    result.epilogue.residual.data = advance(inputs, input_bytes());
  } else if (form == "gated") {
    result.gated = true;
    result.up = operand(bytes_of(*this, m) + bytes_of(*this, n), layout.at(1), k, n);
    result.epilogue.activation = Activation::Silu;
  } else if (form != "plain" && form != "wide") {
    result.options.precision = parse_precision(form);
  }
  return normalise(result);
}

std::istream& operator>>(std::istream& in, Case& product) {
  std::string dtype;
  in >> dtype >> product.layout >> product.batch >> product.m >> product.n >> product.k >>
      product.form;
  const auto* found = std::ranges::find(kDtypeNames, dtype);
  if (in && found == kDtypeNames.end()) fail("unknown dtype '", dtype, "'");
  product.dtype = static_cast<Dtype>(found - kDtypeNames.begin());
  return in;
}

std::ostream& operator<<(std::ostream& out, const Case& product) {
  return out << name_of(product.dtype) << ' ' << product.layout << ' ' << product.batch << ' '
             << product.m << ' ' << product.n << ' ' << product.k << ' ' << product.form;
}

std::istream& operator>>(std::istream& in, Timing& timing) {
  Choice& choice = timing.choice;
  std::string name;
  in >> timing.product >> name >> choice.splits >> choice.splits_on_chip >> choice.sharing.down >>
      choice.sharing.across >> choice.blocks_per_sm >> choice.in_squares >> choice.copy_a >>
      choice.copy_b;
  in >> timing.microseconds;
  const auto* found = std::ranges::find(kConfigs, name, &Config::name);
  choice.row = found == kConfigs.end() ? -1 : static_cast<int>(found - kConfigs.begin());
  return in;
}

std::ostream& operator<<(std::ostream& out, const Timing& timing) {
  const Choice& choice = timing.choice;
  out << timing.product << ' ' << choice.config().name << ' ' << choice.splits << ' '
      << choice.splits_on_chip << ' ' << choice.sharing.down << ' ' << choice.sharing.across << ' '
      << choice.blocks_per_sm << ' ' << choice.in_squares << ' ' << choice.copy_a << ' '
      << choice.copy_b << ' ';
  return out << timing.microseconds;
}

}  // namespace tcmm::calibrate

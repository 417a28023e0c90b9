#include "ops/recording/json.h"

#include <concepts>
#include <ranges>

#include "ops/backend/settings.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

/// Adds members to one JSON object.
class JsonObject {
 public:
  template <class Value>
  JsonObject& add(std::string_view key, const Value& value) {
    if (!members_.empty()) members_ += ',';
    write(key);
    members_ += ':';
    write(value);
    return *this;
  }

  std::string text() const { return '{' + members_ + '}'; }

 private:
  template <class Value>
  void write(const Value& value) {
    if constexpr (std::same_as<Value, JsonObject>) {
      members_ += value.text();
    } else if constexpr (std::same_as<Value, bool>) {
      members_ += value ? "true" : "false";
    } else if constexpr (std::integral<Value>) {
      members_ += std::to_string(value);
    } else if constexpr (std::convertible_to<Value, std::string_view>) {
      members_ += '"';
      for (const char letter : std::string_view(value)) {
        if (letter == '"' || letter == '\\') members_ += '\\';
        members_ += letter;
      }
      members_ += '"';
    } else {
      members_ += '[';
      for (const auto& element : value) {
        if (members_.back() != '[') members_ += ',';
        write(element);
      }
      members_ += ']';
    }
  }

  std::string members_;
};

/// Records only the address's offset from a 16-byte boundary, since the rest of it cannot change a
/// plan.
JsonObject layout_json(const Tensor& tensor) {
  const auto address =
      tensor._is_zerotensor() ? 0 : std::bit_cast<intptr_t>(tensor.const_data_ptr());
  return JsonObject()
      .add("dtype", c10::getDtypeNames(tensor.scalar_type()).first)
      .add("sizes", tensor.sizes())
      .add("strides", tensor.strides())
      .add("offset", address % 16 / tensor.element_size())
      .add("conjugated", tensor.is_conj());
}

/// Returns 0, 1, or 2 for any other value. Other values all take the same time, and a changing
/// learning rate would otherwise make a new record for each.
int coefficient_class(const Scalar& scalar) {
  const c10::complex<double> value = scalar.toComplexDouble();
  return value == 0.0 ? 0 : value == 1.0 ? 1 : 2;
}

JsonObject plan_json(const Report& report) {
  return JsonObject()
      .add("kernel", report.kernel)
      .add("config", report.config)
      .add("precision", report.precision)
      .add("shape", report.shape)
      .add("tile", report.tile)
      .add("split_k", report.split_k)
      .add("copies", report.copies)
      .add("workspace_bytes", report.workspace_bytes)
      .add("reason", report.reason);
}

}  // namespace

std::string product_json(std::string_view name, const Call& call, const Outputs& given,
                         const RequestedOptions& requested, const Outcome& outcome) {
  JsonObject tensors;
  for (const InputRole& input : kInputs) {
    if ((call.*input.tensor).defined()) tensors.add(input.role, layout_json(call.*input.tensor));
  }
  const bool in_place = given.out.defined() && given.out.is_same(call.addend);
  if (given.out.defined() && !in_place) tensors.add("out", layout_json(given.out));

  const Options options = resolve_options(requested, call.a.scalar_type());
  JsonObject product;
  product.add("operator", name)
      .add("device", int{call.a.get_device()})
      .add("tensors", tensors)
      .add("in_place", in_place)
      .add("alpha", coefficient_class(call.alpha))
      .add("beta", coefficient_class(call.beta))
      .add("keeps", given.preactivation.defined())
      .add("pytorch_tf32", pytorch_uses_tf32(call.a.scalar_type()))
      .add("precision", name_of(options.precision))
      .add("batch_invariant", options.batch_invariant);
  if (options.kernel) product.add("forced_kernel", name_of(*options.kernel));
  if (call.activation) product.add("activation", *call.activation);
  if (!call.sequel.empty()) product.add("sequel", call.sequel);
  if (call.out_dtype) product.add("out_dtype", c10::getDtypeNames(*call.out_dtype).first);
  if (outcome.report) return product.add("plan", plan_json(*outcome.report)).text();
  if (outcome.why_pytorch) return product.add("why_pytorch", outcome.why_pytorch).text();
  return product.add("why_pytorch", outcome.refusal).text();
}

}  // namespace tcmm::ops

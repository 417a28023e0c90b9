#include "ops/override/handed_over.h"

#include <bit>
#include <cstdint>
#include <unordered_map>

#include "ops/backend/handover.h"
#include "ops/backend/settings.h"
#include "plan/layout.h"
#include "plan/tuning/measured.h"

namespace tcmm::ops {
namespace {

constexpr size_t kMostHandovers = 1 << 14;

/// Stands for a call. Should two ever collide, PyTorch runs a product that tcmm could have.
class Fingerprint {
 public:
  template <class... Values>
  void add(Values... values) {
    ((hash_ = std::rotl((hash_ ^ static_cast<uint64_t>(values)) * 0x9e3779b97f4a7c15, 29)), ...);
  }

  void add_layout(const Tensor& tensor) {
    if (!tensor.defined() || !tensor.has_storage()) return add(-1);
    const auto address = std::bit_cast<intptr_t>(tensor.storage().data()) +
                         tensor.storage_offset() * tensor.element_size();
    add(tensor.dim(), tensor.scalar_type(), address % kLineAlignment);
    for (const int64_t size : tensor.sizes()) add(size);
    for (const int64_t stride : tensor.strides()) add(stride);
  }

  uint64_t value() const { return hash_; }

 private:
  uint64_t hash_ = 1;
};

uint64_t fingerprint_of(const Form& form, const Call& call, const Tensor& out,
                        const Options& options) {
  Fingerprint print;
  print.add(std::bit_cast<intptr_t>(&form), call.a.get_device(), carved_out_sms(), tuning_changes(),
            options.precision, options.forbids_split_k, call.activation.has_value(),
            call.out_dtype.value_or(ScalarType::Undefined), call.alpha.equal(0),
            call.beta.equal(0));
  for (const Tensor* tensor : {&call.a, &call.b, &call.addend, &out}) print.add_layout(*tensor);
  return print.value();
}

std::unordered_map<uint64_t, const char*>& handovers() {
  thread_local std::unordered_map<uint64_t, const char*> reasons;
  return reasons;
}

}  // namespace

const char* earlier_handover(const Form& form, const Call& call, const Tensor& out) {
  const auto& reasons = handovers();
  if (reasons.empty()) return nullptr;
  const Options options = resolve_options({}, call.a.scalar_type());
  if (!pytorch_can_honour(options, call.a.scalar_type())) return nullptr;
  const auto found = reasons.find(fingerprint_of(form, call, out, options));
  return found == reasons.end() ? nullptr : found->second;
}

void remember_handover(const Form& form, const Call& call, const Tensor& out, const char* reason) {
  auto& reasons = handovers();
  if (reasons.size() == kMostHandovers) reasons.clear();
  reasons[fingerprint_of(form, call, out, resolve_options({}, call.a.scalar_type()))] = reason;
}

}  // namespace tcmm::ops

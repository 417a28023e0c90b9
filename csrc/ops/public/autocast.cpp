// Autocast casts the same arguments as it does for torch.matmul, torch.addmm and F.linear. It does
// not cast a residual, or the arguments of an operator that writes in place.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include "ops/call.h"

namespace tcmm::ops {
namespace {

/// Turns autocast off for the rest of the call, and casts the tensors that it is given to the
/// autocast dtype.
template <c10::DeviceType kDevice>
class AutocastScope {
 public:
  template <class T>
  T operator()(const T& tensor) const {
    return at::autocast::cached_cast(at::autocast::get_autocast_dtype(kDevice), tensor, kDevice);
  }

 private:
  c10::impl::ExcludeDispatchKeyGuard guard_{
      at::autocast::get_autocast_dispatch_key_from_device_type(kDevice)};
};

template <c10::DeviceType kDevice>
struct Autocast {
  static Tensor matmul(const Tensor& a, const Tensor& b, OptionalDtype out_dtype,
                       OptionalName precision, OptionalName kernel, OptionalFlag batch_invariant) {
    const AutocastScope<kDevice> lower;
    return tcmm::matmul(lower(a), lower(b), out_dtype, {precision, kernel, batch_invariant});
  }

  static Tensor addmm(const Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
                      const Scalar& alpha, OptionalDtype out_dtype, OptionalName precision,
                      OptionalName kernel, OptionalFlag batch_invariant) {
    const AutocastScope<kDevice> lower;
    return tcmm::addmm(lower(c), lower(a), lower(b), beta, alpha, out_dtype,
                       {precision, kernel, batch_invariant});
  }

  static Tensor linear(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                       const OptionalTensor& residual, OptionalName activation,
                       OptionalDtype out_dtype, OptionalName precision, OptionalName kernel,
                       OptionalFlag batch_invariant) {
    const AutocastScope<kDevice> lower;
    return tcmm::linear(lower(x), lower(weight), lower(bias), residual, activation, out_dtype,
                        {precision, kernel, batch_invariant});
  }

  static Tensor gated_linear(const Tensor& x, const Tensor& gate_weight, const Tensor& up_weight,
                             std::string_view activation, OptionalDtype out_dtype,
                             OptionalName precision, OptionalName kernel,
                             OptionalFlag batch_invariant) {
    const AutocastScope<kDevice> lower;
    return tcmm::gated_linear(lower(x), lower(gate_weight), lower(up_weight), activation, out_dtype,
                              {precision, kernel, batch_invariant});
  }

  static Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& target,
                                     const OptionalTensor& bias, std::string_view reduction,
                                     int64_t ignore_index, double label_smoothing,
                                     std::optional<double> softcap, OptionalName precision,
                                     OptionalName kernel, OptionalFlag batch_invariant) {
    const AutocastScope<kDevice> lower;
    return tcmm::linear_cross_entropy(lower(x), lower(weight), target, lower(bias), reduction,
                                      ignore_index, label_smoothing, softcap,
                                      {precision, kernel, batch_invariant});
  }

  static Tensor grouped_mm(const Tensor& a, const Tensor& b, const Tensor& offs,
                           const OptionalTensor& bias, OptionalDtype out_dtype,
                           OptionalName precision, OptionalName kernel,
                           OptionalFlag batch_invariant) {
    const AutocastScope<kDevice> lower;
    return tcmm::grouped_mm(lower(a), lower(b), offs, lower(bias), out_dtype,
                            {precision, kernel, batch_invariant});
  }

  static Tensor experts(const Tensor& x, const Tensor& gate_up_weight, const Tensor& down_weight,
                        const Tensor& index, const Tensor& weight, std::string_view activation,
                        OptionalName precision, OptionalName kernel, OptionalFlag batch_invariant) {
    const AutocastScope<kDevice> lower;
    // The sum is in float32, so the routing weight keeps all its bits.
    const Tensor tokens = lower(x);
    const bool suits = weight.scalar_type() == tokens.scalar_type();
    return tcmm::experts(tokens, lower(gate_up_weight), lower(down_weight), index,
                         suits ? weight : at::autocast::cached_cast(at::kFloat, weight, kDevice),
                         activation, {precision, kernel, batch_invariant});
  }

  static void register_in(torch::Library& library) {
    library.impl("matmul", &matmul);
    library.impl("addmm", &addmm);
    library.impl("linear", &linear);
    library.impl("gated_linear", &gated_linear);
    library.impl("linear_cross_entropy", &linear_cross_entropy);
    library.impl("grouped_mm", &grouped_mm);
    library.impl("experts", &experts);
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(tcmm, AutocastCUDA, library) { Autocast<at::kCUDA>::register_in(library); }
TORCH_LIBRARY_IMPL(tcmm, AutocastCPU, library) { Autocast<at::kCPU>::register_in(library); }

}  // namespace tcmm::ops

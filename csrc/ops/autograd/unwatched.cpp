#include "ops/autograd/unwatched.h"

#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

namespace tcmm::ops {
namespace {

/// The keys of an ordinary call on CUDA tensors. Every subclass, wrapper, lazy view, mode, tracer
/// and transform adds another, to the tensor or to the thread.
bool are_ordinary(c10::DispatchKeySet keys) {
  constexpr c10::DispatchKeySet kOrdinary(
      {c10::DispatchKey::CUDA, c10::DispatchKey::AutogradCUDA, c10::DispatchKey::AutocastCUDA,
       c10::DispatchKey::ADInplaceOrView, c10::DispatchKey::BackendSelect});
  return kOrdinary.isSupersetOf(keys);
}

}  // namespace

bool is_thread_watched() {
  return c10::GradMode::is_enabled() || c10::impl::TorchDispatchModeTLS::any_modes_set() ||
         !are_ordinary(c10::impl::tls_local_dispatch_key_set().included_);
}

bool is_plain_cuda(const Tensor& tensor) {
  return tensor.is_cuda() && are_ordinary(tensor.key_set()) &&
         !tensor._fw_grad(/*level=*/0).defined();
}

}  // namespace tcmm::ops

// vmap does not look inside a composite unless it is told to. The primitives' own rules are in
// Python, since PyTorch does not ship all the headers that C++ ones need.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

namespace tcmm::ops {
namespace {

/// vmap comes before autocast in the dispatcher, and the primitives are never cast. So this runs
/// the autocast kernel first, which turns autocast off and calls the operator again.
void decompose_for_vmap(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::Tensor& first = torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor();
  const c10::DeviceType device = first.is_cuda() ? at::kCUDA : at::kCPU;
  const c10::DispatchKey cast = at::autocast::get_autocast_dispatch_key_from_device_type(device);
  const bool casts = at::autocast::is_autocast_enabled(device) && op.hasKernelForDispatchKey(cast);
  op.callBoxedForDispatchKey(casts ? cast : c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

}  // namespace

TORCH_LIBRARY_IMPL(tcmm, FuncTorchBatchedDecomposition, library) {
  for (const char* name : {"matmul", "matmul.out", "addmm", "addmm_", "linear", "gated_linear",
                           "linear_cross_entropy", "grouped_mm", "experts", "scaled_mm"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&decompose_for_vmap>());
  }
}

}  // namespace tcmm::ops

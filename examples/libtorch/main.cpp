// Uses tcmm from C++, with no Python in the process: on the GPU if there is one, else on the CPU.
// Usage: example [MODEL], where MODEL is a TorchScript file from save_model.py.

#include <tcmm/ops.h>
#include <torch/cuda.h>
#include <torch/script.h>

#include <iostream>
#include <string_view>

namespace {

bool check(std::string_view what, const torch::Tensor& result, const torch::Tensor& expected) {
  const bool right = torch::allclose(result, expected, /*rtol=*/1e-4, /*atol=*/1e-4);
  std::cout << what << (right ? ": ok\n" : ": WRONG\n");
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  const torch::Device device = torch::cuda::is_available() ? torch::kCUDA : torch::kCPU;
  const torch::Tensor x = torch::randn({16, 64}, device);
  const torch::Tensor w = torch::randn({64, 32}, device).requires_grad_();
  const torch::Tensor expected = torch::matmul(x, w);

  const torch::Tensor product = tcmm::matmul(x, w);
  bool right = check("matmul", product, expected);

  product.sum().backward();
  right &= check("backward", w.grad(), x.sum(0).unsqueeze(1).expand_as(w));

  {
    const tcmm::OverrideGuard guard;  // PyTorch's own CUDA products now run on tcmm
    right &= check("override", torch::matmul(x, w), expected);
  }

  if (argc > 1) {
    torch::jit::Module model = torch::jit::load(argv[1], device);
    const torch::Tensor layer =
        at::linear(x, model.attr("weight").toTensor(), model.attr("bias").toTensor());
    right &= check("TorchScript", model.forward({x}).toTensor(), layer.relu());
  }
  return right ? 0 : 1;
}

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>

// The operators of `torch.ops.tcmm`, for C++ programs. They go through PyTorch's dispatcher, so
// autograd, autocast and the profiler apply. docs/api.md has the rules for shapes and dtypes.
#pragma GCC visibility push(default)
namespace tcmm {

/// An option left empty takes the value of the active override, else its default. The strings need
/// only stay valid during the call that receives them.
struct CallOptions {
  std::optional<std::string_view> precision = std::nullopt;  ///< ieee, tf32, bf16x6 or fp16x3
  std::optional<std::string_view> kernel = std::nullopt;     ///< A family, such as wgmma, or any
  std::optional<bool> batch_invariant = std::nullopt;
};

/// `a @ b`, with the shape rules of `at::matmul`.
at::Tensor matmul(const at::Tensor& a, const at::Tensor& b,
                  std::optional<at::ScalarType> out_dtype = {}, const CallOptions& options = {});

/// `a @ b` into `out`, which is resized if need be and whose dtype is the output's.
at::Tensor& matmul_out(at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                       const CallOptions& options = {});

/// `beta * c + alpha * (a @ b)`.
at::Tensor addmm(const at::Tensor& c, const at::Tensor& a, const at::Tensor& b,
                 const at::Scalar& beta = 1, const at::Scalar& alpha = 1,
                 std::optional<at::ScalarType> out_dtype = {}, const CallOptions& options = {});

/// `beta * c + alpha * (a @ b)` into `c`, whose dtype is the output's.
at::Tensor& addmm_(at::Tensor& c, const at::Tensor& a, const at::Tensor& b,
                   const at::Scalar& beta = 1, const at::Scalar& alpha = 1,
                   const CallOptions& options = {});

/// `activation(x @ weight.T + bias) + residual`. Activations: relu, gelu, gelu_tanh and silu.
at::Tensor linear(const at::Tensor& x, const at::Tensor& weight,
                  const std::optional<at::Tensor>& bias = {},
                  const std::optional<at::Tensor>& residual = {},
                  std::optional<std::string_view> activation = {},
                  std::optional<at::ScalarType> out_dtype = {}, const CallOptions& options = {});

/// `activation(x @ gate_weight.T) * (x @ up_weight.T)`.
at::Tensor gated_linear(const at::Tensor& x, const at::Tensor& gate_weight,
                        const at::Tensor& up_weight, std::string_view activation = "silu",
                        std::optional<at::ScalarType> out_dtype = {},
                        const CallOptions& options = {});

/// The float32 cross-entropy of `x @ weight.T + bias`, which holds at most 1 GB of those logits.
/// Reductions: mean, sum and none.
at::Tensor linear_cross_entropy(const at::Tensor& x, const at::Tensor& weight,
                                const at::Tensor& target,
                                const std::optional<at::Tensor>& bias = {},
                                std::string_view reduction = "mean", int64_t ignore_index = -100,
                                double label_smoothing = 0, std::optional<double> softcap = {},
                                const CallOptions& options = {});

/// A product for each group, where the int32 `offs` holds each group's end: (T, K) by (G, K, N)
/// gives (T, N), (M, T) by (T, N) gives (G, M, N), and (G, M, K) by (K, T) gives (M, T).
at::Tensor grouped_mm(const at::Tensor& a, const at::Tensor& b, const at::Tensor& offs,
                      const std::optional<at::Tensor>& bias = {},
                      std::optional<at::ScalarType> out_dtype = {},
                      const CallOptions& options = {});

/// For each token, the sum over the experts in its row of `index` of
/// `weight * down(activation(gate(x)) * up(x))`. An index past the last expert is skipped.
at::Tensor experts(const at::Tensor& x, const at::Tensor& gate_up_weight,
                   const at::Tensor& down_weight, const at::Tensor& index, const at::Tensor& weight,
                   std::string_view activation = "silu", const CallOptions& options = {});

/// `(a * scale_a) @ (b * scale_b) + bias` for fp8 or int8 matrices, in bfloat16 by default. Along
/// each dimension a float32 scale has one entry, one for each line, or one for each 128 lines.
at::Tensor scaled_mm(const at::Tensor& a, const at::Tensor& b, const at::Tensor& scale_a,
                     const at::Tensor& scale_b, const std::optional<at::Tensor>& bias = {},
                     std::optional<at::ScalarType> out_dtype = {}, bool fast_accumulate = false,
                     const CallOptions& options = {});

/// While a guard exists, PyTorch's own CUDA products run on tcmm, on all threads, and its `options`
/// are the defaults for tcmm calls. Guards nest: the newest one that sets an option wins.
class OverrideGuard {
 public:
  explicit OverrideGuard(const CallOptions& options = {});
  ~OverrideGuard();

  OverrideGuard(const OverrideGuard&) = delete;
  OverrideGuard(OverrideGuard&&) = delete;
  OverrideGuard& operator=(const OverrideGuard&) = delete;
  OverrideGuard& operator=(OverrideGuard&&) = delete;

 private:
  int64_t ticket_;
};

}  // namespace tcmm
#pragma GCC visibility pop

#include "kernels/tensor_map.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "kernels/launch.h"

namespace tcmm {
namespace {

using Encoder = decltype(&cuTensorMapEncodeTiled);

/// Getting the function from the runtime avoids linking against libcuda.
Encoder find_encoder() {
  void* function = nullptr;
  check_cuda(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                              cudaEnableDefault, nullptr),
             "finding the tensor map encoder");
  return reinterpret_cast<Encoder>(function);
}

/// The encoder needs a current context, which a new thread has only after a runtime call binds one.
void bind_context() {
  int device = 0;
  check_cuda(cudaGetDevice(&device), "finding the current device");
  check_cuda(cudaSetDevice(device), "binding the CUDA context");
}

/// Unless TMA rounds, it only moves bits, so the width is all that matters.
CUtensorMapDataType data_type_of(Dtype dtype) {
  const int bytes = size_of(dtype);
  if (bytes == 1) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  if (bytes == 2) return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  if (bytes == 4) return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  fail("internal error: no tensor map for ", name_of(dtype));
}

CUtensorMapSwizzle swizzle_of(int line_bytes) {
  if (line_bytes == 32) return CU_TENSOR_MAP_SWIZZLE_32B;
  return line_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
}

}  // namespace

CUtensorMap make_tensor_map(const Matrix& matrix, const Batch& batch, const MapShape& shape) {
  static const Encoder encoder = find_encoder();
  constexpr int kRank = 2 + kBatchDims;
  const int element_bytes = size_of(matrix.dtype);
  const auto in_bytes = [&](int64_t stride) -> cuuint64_t {
    // Strides are unsigned. A negative one is used only at kRaggedExtent, where this wraps to it.
    constexpr int64_t kWrap = int64_t{1} << 34;
    if (stride < 0) return kWrap + stride * element_bytes % kWrap;
    // The stride of a dimension of extent 1 is unused, but is still checked.
    return std::max<cuuint64_t>(stride * element_bytes, 16);
  };

  std::array<cuuint64_t, kRank> extents{static_cast<cuuint64_t>(shape.inner),
                                        static_cast<cuuint64_t>(shape.outer)};
  std::array<cuuint64_t, kRank - 1> strides{in_bytes(shape.outer > 1 ? shape.pitch : 0)};
  for (int dim = 0; dim < kBatchDims; ++dim) {
    extents[2 + dim] = matrix.batch_stride[dim] == 0 ? 1 : batch.extent[dim];
    strides[1 + dim] = in_bytes(matrix.batch_stride[dim]);
  }
  const std::array<cuuint32_t, kRank> box{static_cast<cuuint32_t>(shape.box_inner),
                                          static_cast<cuuint32_t>(shape.box_outer), 1, 1, 1};
  const std::array<cuuint32_t, kRank> steps{1, 1, 1, 1, 1};

  // 256-byte L2 promotion helps DRAM a little, but slows boxes that straddle cache lines by 10%.
  const bool whole_lines = shape.on_grid && (strides[0] % 128 == 0 || strides[0] < 128);

  CUtensorMap map;
  const auto encode = [&] {
    return encoder(
        &map, shape.rounds_to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : data_type_of(matrix.dtype),
        kRank, matrix.data, extents.data(), strides.data(), box.data(), steps.data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE,
        shape.swizzled ? swizzle_of(shape.box_inner * element_bytes) : CU_TENSOR_MAP_SWIZZLE_NONE,
        whole_lines ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  CUresult status = encode();
  if (status == CUDA_ERROR_INVALID_CONTEXT) {
    bind_context();
    status = encode();
  }
  if (status != CUDA_SUCCESS)
    fail("encoding a tensor map failed with CUDA error ", static_cast<int>(status));
  return map;
}

}  // namespace tcmm

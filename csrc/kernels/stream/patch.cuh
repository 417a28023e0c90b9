#pragma once

#include "kernels/stream/params.h"
#include "kernels/stream/stage.cuh"

// A patch is four rows by four terms of the wide operand, in one thread's registers. Fetching and
// widening are separate steps so that many loads can be in flight. What lies past `rows` or `terms`
// is zero.
namespace tcmm::stream {

/// Reads each of its lines as a vector, so the operand's lines must be aligned whole quads.
template <class T, bool kKMajor>
class VectorPatch {
 public:
  TCMM_DEVICE void fetch(const T* source, const Matrix& matrix, int rows, int terms) {
    const int lines = kKMajor ? (terms > 0 ? rows : 0) : (rows > 0 ? terms : 0);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      lines_[i] = {};
      if (i < lines) lines_[i] = *reinterpret_cast<const Line*>(source);
      step_by(source, kKMajor ? matrix.row_stride : matrix.col_stride);
    }
  }

  template <class Accum>
  TCMM_DEVICE void widen(Accum (&values)[kQuad][kQuad]) const {
#pragma unroll
    for (int i = 0; i < kQuad * kQuad; ++i) {
      const T value = reinterpret_cast<const T*>(lines_)[i];
      (kKMajor ? values[i / kQuad][i % kQuad] : values[i % kQuad][i / kQuad]) =
          static_cast<Accum>(value);
    }
  }

 private:
  /// Halves stay packed, since unpacking them would wait for the load.
  using Line = std::conditional_t<sizeof(T) == 2, uint2, Quad<T>>;

  Line lines_[kQuad];
};

/// Reads any strides. A warp's loads of one line meet in L1, so DRAM sees the same traffic.
template <class T>
class ElementPatch {
 public:
  TCMM_DEVICE void fetch(const T* source, const Matrix& matrix, int rows, int terms) {
#pragma unroll
    for (int row = 0; row < kQuad; ++row, step_by(source, matrix.row_stride)) {
      const T* element = source;
#pragma unroll
      for (int k = 0; k < kQuad; ++k, step_by(element, matrix.col_stride)) {
        values_[row][k] = T{};
        if (row < rows && k < terms) values_[row][k] = *element;
      }
    }
  }

  template <class Accum>
  TCMM_DEVICE void widen(Accum (&values)[kQuad][kQuad]) const {
#pragma unroll
    for (int i = 0; i < kQuad * kQuad; ++i)
      values[i / kQuad][i % kQuad] = static_cast<Accum>(values_[i / kQuad][i % kQuad]);
  }

 private:
  T values_[kQuad][kQuad];
};

/// Calls `visit(element, patch)` with the types that suit the wide operand.
template <class Accum, class Visitor>
TCMM_DEVICE void visit_patch(const SlicedParams& params, Visitor visit) {
  visit_element_type<Accum>(params.wide.matrix.dtype, [&]<class T>(T element) {
    if (!params.loads_vectors) return visit(element, ElementPatch<T>{});
    if (params.wide.access.k_major) return visit(element, VectorPatch<T, true>{});
    visit(element, VectorPatch<T, false>{});
  });
}

}  // namespace tcmm::stream

#pragma once

#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/variant.h"
#include "kernels/wmma/swizzled/fragments.cuh"
#include "kernels/wmma/swizzled/loader.cuh"
#include "plan/families/wmma/geometry.h"

namespace tcmm::wmma::swizzled {

/// A block's walk along K, for one layout and dtype. A step multiplies 16 elements of K, and
/// between its multiplications reads the next step's fragments and copies a share of a later tile.
/// A stage is named by its offset in bytes.
template <int kConfig, int kVariant>
class Mainloop {
 public:
  using Sums = WarpSums<kConfig>;

  TCMM_DEVICE Mainloop(const Gemm& gemm, const Position& corner, int k, int k_count,
                       uint32_t shared)
      : load_a_(gemm.a, corner.batch, corner.row, k, shared),
        load_b_(gemm.b, corner.batch, corner.col, k, shared + A::kBytes),
        read_a_(shared, Sums::row()),
        read_b_(shared + A::kBytes, Sums::col()),
        k_left_(k_count) {}

  TCMM_DEVICE void run(Sums& sums) {
    wait_for_previous_kernel();
    let_next_kernel_start();
#pragma unroll 1
    for (int i = 1; i < kStages; ++i, loading_ += kStageBytes) {
      copy_if_last();
      copy(0, kCopies, k_left_ > kTile.k);
      finish_copies();
    }
    wait_for_tile();
    Fragments fragments[2];
#pragma unroll
    for (int i = 0; i < kReads; ++i) read(fragments[0], i, 0);

    // The inner loop runs first while there are whole tiles to copy, and then to the end. That
    // keeps the last tile, which alone may be ragged, out of its code.
#pragma unroll 1
    do {
      copy_if_last();
      const bool copies = k_left_ > kTile.k;
      const int end = copies ? kTile.k : (1 - kStages) * kTile.k;
#pragma unroll 1
      do {
        multiply_tile(sums, fragments, copies);
      } while (k_left_ > end);
    } while (k_left_ > 0);
  }

 private:
  using V = Variant<kVariant>;
  static constexpr Tile kTile = kConfigs[kConfig].tile;
  using A = OperandTile<kTile.m, kTile.k, V::kKMajorA>;
  using B = OperandTile<kTile.n, kTile.k, V::kKMajorB>;

  static constexpr int kStageBytes = A::kBytes + B::kBytes;
  static constexpr int kSteps = kTile.k / 16;
  static constexpr int kCopiesA = Loader<A, kThreads<kConfig>>::kCopies;
  static constexpr int kCopies = kCopiesA + Loader<B, kThreads<kConfig>>::kCopies;
  static constexpr int kReads = Sums::kDown + Sums::kAcross / 2;
  static constexpr int kProducts = Sums::kDown * Sums::kAcross;

  struct Fragments {
    Fragment a[Sums::kDown];
    Fragment b[Sums::kAcross / 2];
  };

  /// The first of the copies that `step` starts. The last step starts none.
  static TCMM_DEVICE int first_copy(int step) {
    return min(step, kSteps - 1) * kCopies / (kSteps - 1);
  }

  TCMM_DEVICE void multiply_tile(Sums& sums, Fragments (&fragments)[2], bool copies) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      // The last step's fragments are in registers, so this barrier also frees their stage.
      if (step + 1 == kSteps) {
        finish_copies();
        wait_for_tile();
        loading_ = reading_;
        reading_ = reading_ == (kStages - 1) * kStageBytes ? 0 : reading_ + kStageBytes;
      }
      run_step(sums, fragments[step % 2], fragments[(step + 1) % 2], step, copies);
    }
  }

  TCMM_DEVICE void run_step(Sums& sums, const Fragments& now, Fragments& next, int step,
                            bool copies) {
#pragma unroll
    for (int slot = 0; slot < kReads; ++slot) {
      read(next, slot, (step + 1) % kSteps);
      // ptxas puts three idle instructions between a read and a copy, so the copies go together.
      if (slot + 1 == kReads) copy(first_copy(step), first_copy(step + 1), copies);
#pragma unroll
      for (int n = slot * kProducts / kReads; n < (slot + 1) * kProducts / kReads; ++n) {
        // Back and forth, so that each instruction shares an operand with the one before it.
        const int i = n / Sums::kAcross;
        const int j = i % 2 == 0 ? n % Sums::kAcross : Sums::kAcross - 1 - n % Sums::kAcross;
        sums.template multiply<V::kBfloat>(i, j, now.a[i], now.b[j / 2]);
      }
    }
  }

  /// Reads the fragments in the order in which they are first used.
  TCMM_DEVICE void read(Fragments& fragments, int index, int step) const {
    if (index >= 1 && index <= Sums::kAcross / 2) {
      read_b_.read(fragments.b[index - 1], reading_, index - 1, step);
    } else {
      const int i = index == 0 ? 0 : index - Sums::kAcross / 2;
      read_a_.read(fragments.a[i], reading_, i, step);
    }
  }

  TCMM_DEVICE void copy(int begin, int end, bool wanted) const {
#pragma unroll
    for (int i = begin; i < end; ++i) {
      if (i < kCopiesA) {
        load_a_.copy(i, loading_, wanted, k_left_);
      } else {
        load_b_.copy(i - kCopiesA, loading_, wanted, k_left_);
      }
    }
  }

  TCMM_DEVICE void copy_if_last() const {
    if (k_left_ <= 0 || k_left_ > kTile.k) return;
    load_a_.copy_last(loading_, k_left_);
    load_b_.copy_last(loading_, k_left_);
  }

  TCMM_DEVICE void finish_copies() {
    commit_async_copies();
    load_a_.next_tile();
    load_b_.next_tile();
    k_left_ -= kTile.k;
  }

  static TCMM_DEVICE void wait_for_tile() {
    wait_for_async_copies<kStages - 2>();
    __syncthreads();
  }

  Loader<A, kThreads<kConfig>> load_a_;
  Loader<B, kThreads<kConfig>> load_b_;
  FragmentReader<A, true> read_a_;
  FragmentReader<B, false> read_b_;
  int k_left_;  ///< Elements of K from the loaders' tile on. It counts on below zero
  uint32_t loading_ = 0;
  uint32_t reading_ = 0;
};

}  // namespace tcmm::wmma::swizzled

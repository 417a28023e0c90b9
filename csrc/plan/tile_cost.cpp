#include <algorithm>

#include "plan/estimate.h"
#include "plan/geometry.h"
#include "plan/steps.h"

// The tiled, wmma and wgmma families: blocks that walk tiles along K.
namespace tcmm::cost {
namespace {

class Tiles : Estimate {
 public:
  explicit Tiles(const Estimate& estimate) : Estimate(estimate) {}

  double total() const {
    const int sms = usable_sms(choice, gpu);
    const auto per_sm = product(ceil_div(items_, sms));
    const auto rounds = product(ceil_div(items_, sms * choice.blocks_per_sm));
    const double mean_per_sm = product(items_) / gpu.sm_count;
    // Blocks that could share an SM sometimes do, while another SM idles.
    const bool may_crowd = choice.blocks_per_sm > per_sm;
    const double busiest =
        per_sm + (may_crowd ? shared[kCrowding] * std::min(mean_per_sm, 1.0) : 0);
    // Spare room lets a kernel set up while the previous one is still running.
    const bool starts_early = may_crowd || 2 * items_ <= sms;
    const double start = choice.in_squares ? shared[kSquaresStart]
                         : starts_early    ? 0
                                           : shared[kLateStart];

    const double each_store = store();
    const double tile_alone = steps_ * step_alone();
    const bool hides_store = config.has(kTakesTurns);
    const double later_store = hides_store
                                   ? std::max(each_store - tile_alone, 0.0) * shared[kTurnStore]
                                   : each_store * shared[kLaterStore];
    const double chain = rounds * tile_alone + (rounds - 1) * later_store;
    const double busy =
        busiest * steps_ * step() + (hides_store ? 0 : (per_sm - 1) * each_store * shared[kBlend]);

    const auto [a_readers, b_readers] = readers();
    const double a_from_l2 = product(items_, steps_) * a_.megabytes / a_readers;
    const double b_from_l2 = product(items_, steps_) * b_.megabytes / b_readers;
    const double from_l2 = a_from_l2 + b_from_l2;
    // SMs that read the same lines together share some of the way, the more so the more they are.
    const double crossing =
        std::sqrt(a_from_l2 * a_megabytes()) + std::sqrt(b_from_l2 * b_megabytes());
    const double energy = mean_per_sm * steps_ * row[kStepEnergy] + from_l2 * shared[kL2Energy];
    return start + each_store +
           slowest({chain, busy, energy, busiest * steps_ * step_megabytes() * shared[kSmRead],
                    from_l2 * shared[kL2Read], crossing * shared[kCrossing], streaming(per_sm)});
  }

 private:
  bool on_hopper() const { return config.family == Family::Wgmma; }

  double step_megabytes() const { return a_.megabytes + b_.megabytes; }

  double steps() const {
    const int limbs = is_integer(task.dtype) ? planes_of(config, task.dtype) : 1;
    return product(ceil_div(ceil_div(task.k, config.tile.k), choice.splits),
                   limbs * (limbs + 1) / 2);
  }

  /// The rows of zeros that TMA makes for one K tile of an operand's last tile.
  double rows_outside(int64_t rows, int tile_rows, const Access& access, int sharers) const {
    const int box = wgmma::box_shape(config, tile_rows, rows, access.k_major, sharers).rows;
    const int64_t inside = rows % tile_rows;
    return access.k_major ? product(round_up(inside, box) - inside) : 0;
  }

  /// What one K tile of an operand draws from L2.
  struct Load {
    double megabytes;
    bool straddles;  ///< Its lines cross cache lines, and so take two requests each
  };

  Load load_of(int64_t rows, int tile_rows, const Access& access, bool copied) const {
    const int64_t k = std::min<int64_t>(task.k, config.tile.k);
    const int64_t present = std::min<int64_t>(rows, tile_rows);
    const int element_bytes = on_hopper() && is_integer(task.dtype) ? 1 : size_of(task.dtype);
    // A line costs at least a sector, and TMA visits every line of a box whatever it holds.
    const int64_t line = std::max<int64_t>((access.k_major ? k : present) * element_bytes, 32);
    double bytes = product(line, access.k_major ? present : k);
    const bool in_boxes = config.loads_by_tma() && !access.k_major;
    if (in_boxes) bytes += shared[kMajorBox] * product(ceil_div(tile_rows, 64), 1024);

    const bool off_grid =
        in_boxes && tile_rows % wgmma::major_box_rows(tile_rows) != 0 && rows > tile_rows;
    if (off_grid) bytes *= 1 + shared[kOffGrid];
    const int64_t length = access.k_major ? task.k : rows;
    const int64_t pitch =
        (copied ? padded_pitch(config, length, element_bytes) : length) * element_bytes;
    const bool odd_pitch = pitch > 128 && pitch % 128 != 0;
    const SharedCost of_pitch = pitch % 32 == 0 ? kOddSectorPitch : kOddPitch;
    if (odd_pitch)
      bytes *= 1 + shared[on_hopper() && !config.loads_by_tma() ? kOddPitchByThreads : of_pitch];
    return {bytes / kMegabyte, off_grid || odd_pitch};
  }

  double store() const {
    const double activation = task.store == Store::Activated ? 1 + shared[kActivation] : 1;
    if (on_hopper() && wgmma::stores_halves(task, choice))
      return row[kFastStore] *
             (1 + shared[kFullRows] * std::min(product(task.m) / config.tile.m, 1.0)) * activation *
             (task.aligned_output ? 1 : 1 + shared[kUnalignedStore]);
    const double filled = std::min(1.0, static_cast<double>(task.n) / config.tile.n);
    const double combining = task.store == Store::Combining ? 1 + shared[kCombining] : 1;
    // Hopper's kernel skips the strips outside the output, at a fifth of their cost.
    return row[kGeneralStore] * activation * combining * (on_hopper() ? 0.2 + 0.8 * filled : 1);
  }

  /// How much of what a group of SMs could merge is missed, because its blocks are placed
  /// irregularly or run out of step.
  double unmerged() const {
    constexpr int kSide = Schedule::kSquareSide;
    if (choice.in_squares) {
      const bool whole = shape_.steps_down() % kSide == 0 && shape_.steps_across() % kSide == 0;
      return shared[whole ? kUnmergedSquares : kUnmergedRagged];
    }
    if (choice.splits_in_cluster()) return shared[kUnmergedSplits];
    const bool one_round = items_ <= int64_t{gpu.sm_count} * choice.blocks_per_sm;
    return shared[one_round ? kUnmerged : kUnmergedRounds];
  }

  /// How many blocks one read of A serves, and one of B. Hopper merges no multicast reads.
  std::pair<double, double> readers() const {
    if (!on_hopper()) return {1, 1};
    constexpr double kSide = Schedule::kSquareSide;
    const double group = kSide * kSide / choice.cluster_size();
    const auto steps_down = product(shape_.steps_down());
    const auto steps_across = product(shape_.steps_across());
    const double natural_width = shape_.order == Order::Across
                                     ? group
                                     : std::max(group / steps_down, choice.in_squares ? kSide : 1);
    const double across = std::min(steps_across, natural_width);
    const double down = std::min(steps_down, group / across);
    const auto served = [&](const Load& load, int sharers, double neighbours) {
      const double missed = unmerged() + (load.straddles ? shared[kUnmergedStraddling] : 0);
      return sharers > 1 ? sharers : neighbours * (1 + missed) / (1 + missed * neighbours);
    };
    return {served(a_, choice.sharing.across, across), served(b_, choice.sharing.down, down)};
  }

  /// DRAM is at its best when all SMs draw on it, and from start to end.
  double streaming(double per_sm) const {
    const double idle = per_sm * gpu.sm_count / product(items_) - 1;
    return dram() * (1 + idle * shared[kDramIdleSms] + (per_sm > 1 ? shared[kDramRounds] : 0));
  }

  /// The factor for lines that are read where they lie, on 4-byte boundaries or on none.
  double unaligned(SharedCost by_words, SharedCost by_elements) const {
    const auto extra = [&](const Access& access, bool copied, int lines) {
      return copied || access.aligned
                 ? 0
                 : lines * shared[access.word_aligned ? by_words : by_elements];
    };
    return 1 + (extra(task.a, choice.copy_a, config.tile.m) +
                extra(task.b, choice.copy_b, config.tile.n)) /
                   (config.tile.m + config.tile.n);
  }

  double step() const {
    if (on_hopper()) return row[kStep] * unaligned(kRealign, kRealign);
    return row[kStep] *
           unaligned(config.family == Family::Tiled ? kElementLoad : kWordLoad, kUnalignedLoad);
  }

  double step_alone() const {
    if (!on_hopper()) return row[kStepAlone] * unaligned(kWordLatency, kUnalignedLatency);
    const wgmma::Layout layout = wgmma::layout(task, choice, gpu);
    const Sharing sharing = choice.sharing;
    const double latency = shared[kLoadLatency] + (sharing.blocks() > 1 ? shared[kPairLatency] : 0);
    const double outside = rows_outside(task.m, layout.a_rows, task.a, sharing.across) +
                           rows_outside(task.n, config.tile.n, task.b, sharing.down);
    const double loading = config.loads_by_tma() ? outside * shared[kOutsideRow] +
                                                       step_megabytes() * shared[kBlockRead]
                                                 : step_megabytes() * shared[kThreadRead];
    return slowest({row[kStepAlone] * unaligned(kRealignLatency, kRealignLatency),
                    latency / layout.stages, loading});
  }

  Schedule::Shape shape_ = schedule_shape(task, choice);
  int64_t items_ = shape_.items();
  double steps_ = steps();  ///< Of each item
  Load a_ = load_of(task.m, config.tile.m, task.a, choice.copy_a);
  Load b_ = load_of(task.n * (task.gated ? 2 : 1), config.tile.n, task.b, choice.copy_b);
};

}  // namespace

double of_tiles(const Estimate& estimate) { return Tiles(estimate).total(); }

}  // namespace tcmm::cost

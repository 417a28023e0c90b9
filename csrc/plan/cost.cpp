#include "plan/cost.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "plan/geometry.h"
#include "plan/steps.h"

namespace tcmm {
namespace {

constexpr double kMegabyte = 1e6;

/// Resources that work at once: the slowest decides, and near rivals slow it a little.
double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += (time * time) * (time * time);
  return std::sqrt(std::sqrt(sum));
}

template <class... Sizes>
double product(Sizes... sizes) {
  return (static_cast<double>(sizes) * ...);
}

class Estimate {
 public:
  Estimate(const Task& task, const Choice& choice, const Gpu& gpu, const CostModel& model)
      : task_(task),
        choice_(choice),
        config_(choice.config()),
        gpu_(gpu),
        shared_(model.shared),
        row_(model.rows[choice.row].costs) {}

  double total() const {
    if (config_.family == Family::Tiny)
      return row_[kStartUp] + (config_.has(kCopiesSlabs) ? slabs() : direct());
    return row_[kStartUp] + copies() + tiles() + reduction();
  }

 private:
  bool on_hopper() const { return config_.family == Family::Wgmma; }
  double a_megabytes() const {
    return product(task_.a_matrices, task_.m, task_.k, size_of(task_.dtype)) / kMegabyte;
  }
  double b_megabytes() const {
    return product(task_.b_matrices, task_.n, task_.k, size_of(task_.dtype), task_.gated ? 2 : 1) /
           kMegabyte;
  }
  double out_megabytes(Dtype dtype) const {
    return product(task_.matrices, task_.m, task_.n, size_of(dtype)) / kMegabyte;
  }

  double dram() const {
    return (a_megabytes() + b_megabytes()) * shared_[kDramRead] +
           out_megabytes(task_.out_dtype) * shared_[kDramWrite];
  }

  double copies() const {
    if (!choice_.copy_a && !choice_.copy_b) return 0;
    const auto copy = [&](bool wanted, const Access& access, double megabytes) {
      const bool realigns = copy_kind(config_, task_.dtype, access) == CopyKind::Realign;
      return wanted ? megabytes * shared_[realigns ? kCopyBytes : kGatherBytes] : 0;
    };
    const double bytes =
        copy(choice_.copy_a, task_.a, a_megabytes()) + copy(choice_.copy_b, task_.b, b_megabytes());
    return shared_[kCopyStartUp] + bytes * (config_.splits_floats() ? 1.6 : 1);
  }

  double reduction() const {
    if (choice_.splits_in_cluster()) {
      const double elements = product(std::min<int64_t>(task_.m, config_.tile.m), config_.tile.n) /
                              16384 * (choice_.splits - 1) / choice_.splits;
      return shared_[kClusterStartUp] + choice_.splits * shared_[kClusterRank] +
             elements * shared_[kClusterReduce];
    }
    if (choice_.splits == 1) return choice_.sharing == Sharing::None ? 0 : shared_[kPairStartUp];
    return shared_[kFinishStartUp] +
           choice_.splits * (shared_[kFinishSplit] +
                             out_megabytes(accumulator_of(task_.dtype)) * shared_[kFinishBytes]);
  }

  double slabs() const {
    const double patches = product(task_.matrices, ceil_div(task_.m, 4), ceil_div(task_.n, 4));
    const double warps_per_sm = std::ceil(patches / 32 / gpu_.sm_count);
    const auto k = static_cast<double>(task_.k);
    const double store =
        row_[task_.store == Store::Activated || task_.store == Store::Combining ? kGeneralStore
                                                                                : kFastStore];
    return slowest({dram() * shared_[kTinyBytes], warps_per_sm * (k * row_[kStep] + store),
                    k * row_[kStepAlone]});
  }

  /// How many cache lines a warp touches when it loads one element each.
  double lines_touched(tiny::Lanes lanes, bool of_a) const {
    const bool k_major = (of_a ? task_.a : task_.b).k_major;
    const auto rows = static_cast<double>(of_a ? task_.m : task_.n);
    const double along_k = lanes == tiny::Lanes::AlongK ? std::min(choice_.splits, 32)
                                                        : std::max(1, choice_.splits / 8);
    const bool moves =
        of_a == (lanes == tiny::Lanes::AlongRows) || (of_a && task_.n < 32 / along_k);
    const double along_rows = moves ? std::min(32 / along_k, rows) : 1;
    const double line_share =
        std::min(1.0, (k_major ? static_cast<double>(task_.k) : rows) * size_of(task_.dtype) / 128);
    return 1 + ((k_major ? along_rows : along_k) - 1) * line_share * shared_[kTinyScattered];
  }

  double direct() const {
    const int rows = config_.part.m;
    const double blocks =
        std::ceil(product(schedule_shape(task_, choice_).items()) / tiny::kDirectThreads);
    const double per_sm = std::ceil(blocks / gpu_.sm_count);
    const double rounds = std::ceil(per_sm / config_.blocks_per_sm);
    const double steps = product(ceil_div(task_.k, choice_.splits));
    const double trips = std::ceil(steps / tiny::loads_at_once(rows));
    const tiny::Lanes lanes = tiny::lanes_of(task_, choice_);
    const double lines = steps * (rows * lines_touched(lanes, true) + lines_touched(lanes, false));
    const double joining = std::log2(choice_.splits) * shared_[kSliceJoin];
    const double scattered_store = lanes == tiny::Lanes::AlongRows ? row_[kGeneralStore] : 0;
    const double issuing = trips * row_[kStepEnergy] + row_[kFastStore] + scattered_store + joining;
    return slowest({dram() * shared_[kDirectBytes], per_sm * (lines * row_[kStep] + issuing)}) +
           rounds * trips * row_[kStepAlone];
  }

  /// A cluster must lie within one group of SMs. These shares of an H100 could hold such clusters.
  int64_t usable_sms() const {
    constexpr std::array kOf132{0, 132, 132, 117, 120, 110, 102, 105, 120};
    const int size = choice_.cluster_size();
    return std::max(gpu_.sm_count * kOf132[size > 2 && choice_.blocks_per_sm > 1 ? 4 : size] / 132,
                    1);
  }

  /// The rows of zeros that TMA makes for one K tile of an operand's last tile.
  double rows_outside(int64_t rows, int tile_rows, const Access& access, bool shared) const {
    const int box = wgmma::rows_of_box(config_, tile_rows, rows, access.k_major, shared);
    const int64_t inside = rows % tile_rows;
    return access.k_major ? product(round_up(inside, box) - inside) : 0;
  }

  /// What one K tile of an operand draws from L2, in megabytes.
  double tile_megabytes(int64_t rows, int tile_rows, const Access& access, bool copied) const {
    const int64_t k = std::min<int64_t>(task_.k, config_.tile.k);
    const int64_t present = std::min<int64_t>(rows, tile_rows);
    const int element_bytes = on_hopper() && is_integer(task_.dtype) ? 1 : size_of(task_.dtype);
    // A line costs at least a sector, and TMA visits every line of a box whatever it holds.
    const int64_t line = std::max<int64_t>((access.k_major ? k : present) * element_bytes, 32);
    double bytes = product(line, access.k_major ? present : k);
    if (on_hopper() && !access.k_major)
      bytes += shared_[kMajorBox] * product(ceil_div(tile_rows, 64), 1024);
    // Lines that straddle cache lines take two requests each.
    const int64_t length = access.k_major ? task_.k : rows;
    const int64_t pitch =
        (copied ? padded_pitch(config_, length, element_bytes) : length) * element_bytes;
    if (pitch > 128 && pitch % 128 != 0)
      bytes *= 1 + shared_[pitch % 32 == 0 ? kOddSectorPitch : kOddPitch];
    return bytes / kMegabyte;
  }

  double store() const {
    const double activation = task_.store == Store::Activated ? 1 + shared_[kActivation] : 1;
    if (on_hopper() && wgmma::stores_halves(task_, choice_))
      return row_[kFastStore] *
             (1 + shared_[kFullRows] * std::min(product(task_.m) / config_.tile.m, 1.0)) *
             activation * (task_.aligned_output ? 1 : 1 + shared_[kUnalignedStore]);
    const double filled = std::min(1.0, static_cast<double>(task_.n) / config_.tile.n);
    const double combining = task_.store == Store::Combining ? 1 + shared_[kCombining] : 1;
    return row_[kGeneralStore] * activation * combining * (on_hopper() ? 0.2 + 0.8 * filled : 1);
  }

  double tiles() const {
    const int64_t items = schedule_shape(task_, choice_).items();
    const int limbs = is_integer(task_.dtype) ? planes_of(config_, task_.dtype) : 1;
    const double steps = product(ceil_div(ceil_div(task_.k, config_.tile.k), choice_.splits),
                                 limbs * (limbs + 1) / 2);
    const int64_t sms = usable_sms();
    const auto per_sm = static_cast<double>(ceil_div(items, sms));
    const auto rounds = static_cast<double>(ceil_div(items, sms * choice_.blocks_per_sm));
    const double mean_per_sm = static_cast<double>(items) / gpu_.sm_count;
    // Blocks that could share an SM sometimes do, while another SM idles.
    const bool may_crowd = choice_.blocks_per_sm > per_sm;
    const double busiest =
        per_sm + (may_crowd ? shared_[kCrowding] * std::min(mean_per_sm, 1.0) : 0);

    const double a = tile_megabytes(task_.m, config_.tile.m, task_.a, choice_.copy_a);
    const double b =
        tile_megabytes(task_.n * (task_.gated ? 2 : 1), config_.tile.n, task_.b, choice_.copy_b);
    const bool shares_a = choice_.sharing == Sharing::A;
    const bool shares_b = choice_.sharing == Sharing::B;
    const double a_from_l2 = product(items, steps) * a / (shares_a ? 2 : 1);
    const double b_from_l2 = product(items, steps) * b / (shares_b ? 2 : 1);
    const double from_l2 = a_from_l2 + b_from_l2;
    // SMs that read the same lines together share some of the way, the more so the more they are.
    const double crossing =
        std::sqrt(a_from_l2 * a_megabytes()) + std::sqrt(b_from_l2 * b_megabytes());
    // The share of the tile's loads that goes by words, and through registers.
    const auto share = [&](auto applies) {
      return static_cast<double>((!choice_.copy_a && applies(task_.a) ? config_.tile.m : 0) +
                                 (!choice_.copy_b && applies(task_.b) ? config_.tile.n : 0)) /
             (config_.tile.m + config_.tile.n);
    };
    const double by_words =
        share([](const Access& access) { return !access.aligned && access.word_aligned; });
    const double by_registers = share([](const Access& access) { return !access.word_aligned; });
    const double step =
        row_[kStep] *
        (1 + by_registers * shared_[kUnalignedLoad] +
         by_words * shared_[config_.family == Family::Tiled ? kElementLoad : kWordLoad]);
    double step_alone = row_[kStepAlone] * (1 + by_registers * shared_[kUnalignedLatency] +
                                            by_words * shared_[kWordLatency]);
    if (on_hopper()) {
      const wgmma::Layout layout = wgmma::layout(task_, choice_, gpu_);
      const double outside = rows_outside(task_.m, layout.a_rows, task_.a, shares_a) +
                             rows_outside(task_.n, config_.tile.n, task_.b, shares_b);
      const double latency =
          shared_[kLoadLatency] + (shares_a || shares_b ? shared_[kPairLatency] : 0);
      step_alone = slowest({step_alone, latency / layout.stages,
                            outside * shared_[kOutsideRow] + (a + b) * shared_[kBlockRead]});
    }

    const double each_store = store();
    const bool hides_store = config_.has(kTakesTurns);
    const double chain =
        hides_store
            ? rounds * steps * step_alone + (rounds - 1) *
                                                std::max(each_store - steps * step_alone, 0.0) *
                                                shared_[kTurnStore]
            : rounds * steps * step_alone + (rounds - 1) * each_store * shared_[kLaterStore];
    const double busy =
        busiest * steps * step + (hides_store ? 0 : (per_sm - 1) * each_store * shared_[kBlend]);
    const double energy = mean_per_sm * steps * row_[kStepEnergy] + from_l2 * shared_[kL2Energy];
    // The same spare room lets a kernel set up while the previous one is still running.
    return (may_crowd ? 0 : shared_[kLateStart]) + each_store +
           slowest({chain, busy, energy, busiest * steps * (a + b) * shared_[kSmRead],
                    from_l2 * shared_[kL2Read], crossing * shared_[kCrossing],
                    dram() + (choice_.blocks_per_sm > 1 ? 0 : shared_[kDramAlone])});
  }

  const Task& task_;
  const Choice& choice_;
  const Config& config_;
  const Gpu& gpu_;
  const std::array<double, kSharedCostCount>& shared_;
  const std::array<double, kRowCostCount>& row_;
};

}  // namespace

double estimate_microseconds(const Task& task, const Choice& choice, const Gpu& gpu,
                             const CostModel& model) {
  // cuBLAS is never weighed against another row.
  return choice.config().family == Family::Cublas ? 0 : Estimate(task, choice, gpu, model).total();
}

}  // namespace tcmm

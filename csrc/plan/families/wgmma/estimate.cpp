#include "plan/families/wgmma/estimate.h"

#include <algorithm>

#include "plan/cost/tiles.h"
#include "plan/families/wgmma/geometry.h"
#include "plan/schedule/shape.h"
#include "plan/store_path.h"

namespace tcmm::wgmma {
namespace {

class Estimate : Candidate {
 public:
  explicit Estimate(const Candidate& candidate) : Candidate(candidate) {}

  double total() const {
    const auto [a_neighbours, b_neighbours] = neighbours();
    TileWork work{.items = items_,
                  .steps = steps(),
                  .a = load(task.m, choice.tile_rows(), task.a, choice.copy_a, choice.multicast.n,
                            a_neighbours),
                  .b = load(task.n * (task.gated ? 2 : 1), config.tile.n, task.b, choice.copy_b,
                            choice.multicast.m, b_neighbours),
                  .step = own_.step * height() * promotion() *
                              unaligned_factor(*this, costs_.realign, costs_.realign) +
                          transposed_boxes() * costs_.transposed_box,
                  .step_energy = own_.step_energy * height(),
                  .store = store() * (defers_stores() ? costs_.deferred_store : 1)};
    work.step_alone = step_alone(work.a.megabytes() + work.b.megabytes());
    if (config.load == Load::Tma) {
      work.queueing =
          queueing(work.a, task.a_matrices * ceil_div(task.m, choice.tile_rows()),
                   choice.multicast.n) +
          queueing(work.b, task.b_matrices * ceil_div(task.n, config.tile.n), choice.multicast.m);
    }
    if (choice.blocked_raster) work.start = costs_.blocked_start_up;
    if (config.schedule == KernelSchedule::PingPong) work.exposed_store = costs_.ping_pong_store;
    const double time = own_.start_up + copies() + multicast_start_up() +
                        tile_microseconds(*this, work) + cluster_reduction() +
                        workspace_reduction();
    return choice.blocked_raster ? time * (1 + costs_.blocked_risk) : time;
  }

 private:
  /// Integers take one sweep of K for each pair of limbs whose product can affect the wrapped
  /// result.
  double steps() const {
    const MathFacts math = config.facts();
    const int limbs = math.cut == CopyKind::Limbs ? math.planes(task.dtype) : 1;
    return product(ceil_div(ceil_div(task.k, config.tile.k), choice.splits),
                   limbs * (limbs + 1) / 2);
  }

  /// The tile's time as a share of the configuration's tallest.
  double height() const {
    if (!config.has_fitted_height()) return 1;
    return (choice.tile_rows() + costs_.swapped_overhead) /
           (config.tile.m + costs_.swapped_overhead);
  }

  /// The factor by which a step's time depends on how its sums are promoted.
  double promotion() const {
    if (config.math != Math::Fp8) return 1;
    if (is_half(task.dtype)) return 1 + costs_.cast_spans;
    if (task.scaling == Scaling::Lines) return 1 + costs_.line_scales;
    return task.scaling == Scaling::Blocks ? 1 + costs_.block_scales : 1;
  }

  /// In each step.
  double transposed_boxes() const {
    if (!config.transposes()) return 0;
    return (arrives_k_major(config, task.a, choice.copy_a) ? 0 : config.tile.m / 64.0) +
           (arrives_k_major(config, task.b, choice.copy_b) ? 0 : config.tile.n / 64.0);
  }

  /// How many blocks of a GPC read the same tile of A, and how many the same tile of B.
  std::pair<double, double> neighbours() const {
    constexpr double kSide = Schedule::kRasterGroupSide;
    const double in_gpc = kSide * kSide / choice.cluster_size();
    const auto clusters_m = product(shape_.clusters_m());
    const double widest = shape_.raster == Raster::AlongN
                              ? in_gpc
                              : std::max(in_gpc / clusters_m, choice.blocked_raster ? kSide : 1);
    const double along_n = std::min(product(shape_.clusters_n()), widest);
    return {along_n, std::min(clusters_m, in_gpc / along_n)};
  }

  double drift() const {
    constexpr int kSide = Schedule::kRasterGroupSide;
    if (choice.blocked_raster) {
      const bool whole = shape_.clusters_m() % kSide == 0 && shape_.clusters_n() % kSide == 0;
      return (whole ? costs_.drift_blocked : costs_.drift_ragged) + steps() * costs_.drift_step;
    }
    if (choice.split_k == SplitK::Cluster) return costs_.drift_split;
    const bool one_wave = items_ <= int64_t{gpu.sm_count} * choice.blocks_per_sm;
    return one_wave ? costs_.drift_one_wave : costs_.drift_waves;
  }

  /// `sharers` blocks get the operand's tile by multicast. Without multicast, the GPC merges some
  /// of the reads of the `neighbours` blocks that need the same tile. It never merges multicast
  /// reads.
  StepLoad load(int64_t rows, int tile_rows, const Access& access, bool copied, int sharers,
                double neighbours) const {
    StepLoad load = step_load(*this, rows, tile_rows, access, copied);
    const bool by_tma = config.load == Load::Tma;
    const bool major_boxes = by_tma && !arrives_k_major(config, access, copied);
    if (major_boxes) load.bytes += costs_.major_box * product(ceil_div(tile_rows, 64), 1024);
    const bool off_grid =
        major_boxes && tile_rows % major_box_rows(tile_rows) != 0 && rows > tile_rows;
    if (off_grid) load.bytes *= 1 + costs_.off_grid;
    if (load.straddles())
      load.bytes *= 1 + (by_tma ? pitch_extra(*this, load) : costs_.odd_pitch_by_threads);

    const double missed = drift() + (off_grid || load.straddles() ? costs_.drift_straddling : 0);
    load.readers = sharers > 1 ? sharers : neighbours * (1 + missed) / (1 + missed * neighbours);
    return load;
  }

  /// TMA asks for each line by itself. Short lines share cache lines, so if the operand has few
  /// `tiles`, all the blocks queue at a few slices of L2.
  double queueing(const StepLoad& load, int64_t tiles, int sharers) const {
    constexpr double kSector = 32;
    constexpr double kCrowd = 64;
    const double readers = product(items_) / product(tiles, choice.splits);
    // However small the operand, one slice must serve every request for one of its cache lines.
    const double hottest = readers / sharers *
                           (load.pitch % kLineBytes == 0 ? costs_.hot_line
                            : load.pitch % 32 == 0       ? costs_.hot_sectors
                                                         : costs_.hot_chunks);
    if (load.pitch >= kLineBytes / 2) return hottest;
    const double requests = product(items_, steps()) * load.bytes / kSector / sharers;
    const double spread = costs_.short_line * requests * std::min(readers / kCrowd, 1.0) *
                          std::pow(kLineAlignment / product(load.pitch), 2);
    return std::max(spread, hottest);
  }

  double step_alone(double megabytes) const {
    const SharedLayout layout = shared_layout(task, choice, gpu);
    const Multicast multicast = choice.multicast;
    const double latency =
        costs_.load_latency + (multicast.blocks() > 1 ? costs_.multicast_latency : 0);
    const double loading =
        megabytes * (config.load == Load::Tma ? costs_.tma_read : costs_.thread_read);
    const double multiplying =
        own_.step_alone * height() * promotion() *
        unaligned_factor(*this, costs_.realign_latency, costs_.realign_latency);
    const double boxes = transposed_boxes();
    const double transposing =
        boxes == 0 ? 0 : costs_.transposing + boxes * costs_.transposed_box_alone;
    const bool scales_each = task.scaling == Scaling::Blocks || task.scaling == Scaling::Lines;
    const double scaling =
        scales_each ? costs_.scale_step + costs_.scale_row * layout.scale_bytes / 512 : 0;
    return slowest({multiplying, latency / layout.stages, loading, transposing, scaling});
  }

  bool defers_stores() const {
    return can_defer_stores(config) && choice.split_k == SplitK::None && task.k > config.tile.k &&
           store_path(task, choice) == StorePath::Tma && !task.has_other_codes &&
           (is_half(task.dtype) || (task.scaling != Scaling::Lines && is_half(task.out_dtype) &&
                                    !task.output.reads_matrix));
  }

  double store() const {
    const StorePath path = store_path(task, choice);
    if (path == StorePath::General) {
      // Strips outside the output are skipped, but still cost a fifth as much as stored ones.
      const double columns_inside = std::min(1.0, product(task.n) / config.tile.n);
      return own_.general_store * epilogue_factor(*this) * (0.2 + 0.8 * columns_inside);
    }
    const double rows_inside =
        product(std::min<int64_t>(task.m, choice.tile_rows())) / config.tile.m;
    const double rounding = own_.register_store * height() * (1 + costs_.full_rows * rows_inside);
    const double megabytes = rows_inside * product(config.tile.m, config.tile.n, 4) / kMegabyte;
    if (choice.split_k == SplitK::Workspace) return rounding + megabytes * costs_.float_store;
    const bool floats = task.out_dtype == Dtype::F32;
    const double adding = config.swaps() ? costs_.swapped_input : costs_.tile_input;
    const double input = task.output.reads_matrix ? adding * (floats ? 2 : 1) : 0;
    return rounding * (pays_for_activation() ? 1 + model.tiles.activation : 1) *
               (path == StorePath::Tma ? 1 : 1 + costs_.unaligned_store) +
           megabytes * (input + (floats ? costs_.float_store : 0));
  }

  double multicast_start_up() const {
    const int blocks = choice.multicast.blocks();
    return blocks == 1 ? 0 : blocks == 2 ? costs_.pair_start_up : costs_.four_start_up;
  }

  double cluster_reduction() const {
    if (choice.split_k != SplitK::Cluster) return 0;
    const double tiles_sent = product(std::min<int64_t>(task.m, config.tile.m), config.tile.n) /
                              (128 * 128) * (choice.splits - 1) / choice.splits;
    return costs_.cluster_start_up + choice.splits * costs_.cluster_rank +
           tiles_sent * costs_.cluster_tile;
  }

  const Costs& costs_ = model.wgmma;
  const ConfigCosts& own_ = model.wgmma_configs[choice.config_index];
  Schedule::Shape shape_ = schedule_shape(task, choice);
  int64_t items_ = shape_.items();
};

}  // namespace

double microseconds(const Candidate& candidate) { return Estimate(candidate).total(); }

}  // namespace tcmm::wgmma

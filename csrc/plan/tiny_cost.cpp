#include <algorithm>

#include "plan/estimate.h"
#include "plan/geometry.h"

namespace tcmm::cost {
namespace {

struct Tiny : Estimate {
  double slabs() const {
    const double patches = product(task.matrices, ceil_div(task.m, 4), ceil_div(task.n, 4));
    const double warps_per_sm = std::ceil(patches / 32 / gpu.sm_count);
    const auto k = static_cast<double>(task.k);
    const double store =
        row[task.store == Store::Activated || task.store == Store::Combining ? kGeneralStore
                                                                             : kFastStore];
    return slowest({dram() * shared[kTinyBytes], warps_per_sm * (k * row[kStep] + store),
                    k * row[kStepAlone]});
  }

  /// How many cache lines a warp touches when it loads one element each.
  double lines_touched(tiny::Lanes lanes, bool of_a) const {
    const bool k_major = (of_a ? task.a : task.b).k_major;
    const auto rows = static_cast<double>(of_a ? task.m : task.n);
    const double along_k =
        lanes == tiny::Lanes::AlongK ? std::min(choice.splits, 32) : std::max(1, choice.splits / 8);
    const bool moves = of_a == (lanes == tiny::Lanes::AlongRows) || (of_a && task.n < 32 / along_k);
    const double along_rows = moves ? std::min(32 / along_k, rows) : 1;
    const double line_share =
        std::min(1.0, (k_major ? static_cast<double>(task.k) : rows) * size_of(task.dtype) / 128);
    return 1 + ((k_major ? along_rows : along_k) - 1) * line_share * shared[kTinyScattered];
  }

  double direct() const {
    const int rows = config.part.m;
    const double blocks =
        std::ceil(product(schedule_shape(task, choice).items()) / tiny::kDirectThreads);
    const double per_sm = std::ceil(blocks / gpu.sm_count);
    const double rounds = std::ceil(per_sm / config.blocks_per_sm);
    const double steps = product(ceil_div(task.k, choice.splits));
    const double trips = std::ceil(steps / tiny::loads_at_once(rows));
    const tiny::Lanes lanes = tiny::lanes_of(task, choice);
    const double lines = steps * (rows * lines_touched(lanes, true) + lines_touched(lanes, false));
    const double joining = std::log2(choice.splits) * shared[kSliceJoin];
    const double scattered_store = lanes == tiny::Lanes::AlongRows ? row[kGeneralStore] : 0;
    const double issuing = trips * row[kStepEnergy] + row[kFastStore] + scattered_store + joining;
    return slowest({dram() * shared[kDirectBytes], per_sm * (lines * row[kStep] + issuing)}) +
           rounds * trips * row[kStepAlone];
  }
};

}  // namespace

double of_tiny(const Estimate& estimate) {
  const Tiny tiny{estimate};
  return estimate.config.has(kCopiesSlabs) ? tiny.slabs() : tiny.direct();
}

}  // namespace tcmm::cost

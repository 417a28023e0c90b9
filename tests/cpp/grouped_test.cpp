#include <map>
#include <vector>

#include "harness.h"
#include "plan/grouped/plan.h"
#include "plan/known_gpus.h"
#include "plan/schedule/grouped.h"
#include "problems.h"

namespace tcmm::test {
namespace {

std::vector<int32_t> random_ends(Random& random) {
  std::vector<int32_t> ends(random.size(40));
  const int largest = static_cast<int>(random.size(6000));
  for (int end = 0; int32_t& each : ends)
    each = end += random.below(4) == 0 ? 0 : static_cast<int>(random.size(largest));
  return ends;
}

/// What the kernel before the GEMM writes, but for the order of a ragged K's groups.
std::vector<GroupSpan> spans_of(const GroupedSchedule& schedule, const std::vector<int32_t>& ends) {
  std::vector<GroupSpan> spans;
  for (int group = 0, start = 0; group < std::ssize(ends); start = ends[group++]) {
    const int entries =
        schedule.ragged() == Ragged::K ? 1 : schedule.entries_for(ends[group] - start);
    spans.insert(spans.end(), entries, {group, start, ends[group], static_cast<int>(spans.size())});
  }
  expect(std::ssize(spans) <= schedule.entries(), "the table is large enough");
  spans.resize(schedule.entries());
  return spans;
}

TCMM_TEST(grouped_tiles_cover_each_group_once) {
  Random random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const std::vector<int32_t> ends = random_ends(random);
    const Groups groups{.ragged = static_cast<Ragged>(random.below(2)),
                        .count = static_cast<int>(ends.size()),
                        .length = ends.back() + 1 + random.below(2) * random.below(300)};
    const bool ragged_m = groups.ragged == Ragged::M;
    const bool fits_height = ragged_m && random.below(2) == 0;
    const Schedule::Shape shape{.m = ragged_m ? groups.length : random.size(900),
                                .n = random.size(900),
                                .k = ragged_m ? random.size(900) : groups.length,
                                .matrices = 1,
                                .tile = {64 * (1 + random.below(3)), 64 << random.below(3), 64},
                                .multicast = random.below(2) == 0
                                                 ? Multicast{}
                                                 : kMulticasts[random.below(fits_height ? 1 : 2)]};
    const GroupedSchedule schedule(groups, shape, fits_height);
    std::vector<GroupSpan> spans = spans_of(schedule, ends);
    const GroupTable table{schedule, spans.data()};

    // For each group and column of tiles: each tile's first row, and its height.
    std::map<std::pair<int, int>, std::map<int, int>> tiles;
    for (uint32_t item = 0; table.at(item).present(); ++item) {
      for (int rank = 0; rank < shape.multicast.blocks(); ++rank) {
        const GroupedWork work = table.at(item, rank);
        const int size = ends[work.group] - (work.group == 0 ? 0 : ends[work.group - 1]);
        expect(work.end == ends[work.group] && work.height <= shape.tile.m);
        expect(work.k_count == (ragged_m ? shape.k : size));
        expect(work.k == (ragged_m ? 0 : kRaggedExtent - size));
        expect(work.k_tiles == std::max(ceil_div(work.k_count, shape.tile.k), 1));
        const int row = work.row - (ragged_m ? kRaggedExtent - size : 0);
        expect(tiles[{work.group, work.col}].emplace(row, work.height).second);
      }
    }
    for (int group = 0, start = 0; group < groups.count; start = ends[group++]) {
      const int64_t rows = ragged_m ? ends[group] - start : shape.m;
      for (int col = 0; col < shape.n; col += shape.tile.n) {
        int covered = 0;
        for (const auto& [row, height] : tiles[{group, col}]) {
          expect(row == covered && height > 0);
          covered += height;
        }
        expect(covered >= rows && (!fits_height || covered < rows + kFittedRowStep));
      }
    }
  }
}

TCMM_TEST(shifted_coordinates_give_a_groups_own_addresses) {
  for (const Ragged ragged : {Ragged::M, Ragged::K}) {
    constexpr int kLength = 1000;
    const bool ragged_m = ragged == Ragged::M;
    Problem problem =
        packed_problem(Dtype::BF16, ragged_m ? kLength : 72, 40, ragged_m ? 24 : kLength);
    if (!ragged_m) problem.a = row_major(problem.a.data, Dtype::BF16, kLength, 72, {}).transposed();
    (ragged_m ? problem.b : problem.out).batch_stride[0] = 4096;
    const Groups groups{.ragged = ragged, .count = 5, .length = kLength};
    const Problem shifted = make_grouped_plan(problem, groups, known_gpu("H100")).main.problem;

    const BatchIndex batch = GroupedWork{.group = 3, .end = 777}.batch();
    constexpr int kLast = kRaggedExtent - 1;
    const int m = ragged_m ? kLast : 5;
    const int k = ragged_m ? 5 : kLast;
    const auto real = [](int index) { return index == kLast ? 776 : index; };
    expect(shifted.a.offset(batch, m, k) == problem.a.offset({{3}}, real(m), real(k)));
    expect(shifted.b.offset(batch, k, 7) == problem.b.offset({{3}}, real(k), 7));
    expect(shifted.out.offset(batch, m, 7) == problem.out.offset({{3}}, real(m), 7));
  }
}

TCMM_TEST(each_gpu_has_a_grouped_kernel_for_each_float) {
  for (const auto& [name, of_halves] :
       {std::pair("H100", Family::Wgmma), {"A100", Family::Wmma}, {"T4", Family::Wmma}}) {
    for (const Dtype dtype : {Dtype::F16, Dtype::F32, Dtype::F64}) {
      for (const int length : {3, 40000}) {
        const Plan plan = make_grouped_plan(packed_problem(dtype, length, 512, 256),
                                            {.count = 8, .length = length}, known_gpu(name));
        const Config& config = plan.main.choice.config();
        expect(config.grouped && config.serves(dtype));
        expect(config.family == (is_half(dtype) ? of_halves : Family::Tiled));
      }
    }
  }
}

}  // namespace
}  // namespace tcmm::test

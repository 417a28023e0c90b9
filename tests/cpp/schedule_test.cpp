#include "plan/schedule/dense.h"

#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "harness.h"
#include "plan/schedule/stream_k.h"
#include "problems.h"

namespace tcmm::test {
namespace {

Schedule::Shape random_shape(Random& random) {
  Schedule::Shape shape{.m = random.size(5000),
                        .n = random.size(5000),
                        .k = random.size(2000),
                        .matrices = random.size(4),
                        .tile = {64 << random.below(3), 32 * (2 + random.below(7)), 64},
                        .raster = static_cast<Raster>(random.below(3))};
  if (random.below(2) == 0) shape.multicast = kMulticasts[random.below(kMulticasts.size())];
  shape.splits_together = shape.multicast.blocks() == 1 && random.below(2) == 0;
  if (random.below(2) == 0)
    shape.splits = 1 + random.below(static_cast<int>(ceil_div(shape.k, 64)));
  return shape;
}

TCMM_TEST(divisor_agrees_with_division) {
  Random random(1);
  constexpr uint32_t kLargest = 0x7fffffff;
  for (int trial = 0; trial < 20000; ++trial) {
    const auto value = static_cast<uint32_t>(trial < 2000 ? trial + 1 : random.size(kLargest));
    const uint32_t multiple = kLargest / value * value;
    for (const uint32_t number : {0U, value - 1, value, multiple - 1, multiple, kLargest}) {
      expect(Divisor(value).quotient(number) == number / value);
    }
  }
}

TCMM_TEST(every_tile_gets_each_of_its_k_tiles_once) {
  Random random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    const Schedule::Shape shape = random_shape(random);
    const Schedule schedule(shape);
    std::map<std::tuple<uint32_t, int, int>, int> covered;
    for (uint32_t item = 0; item < schedule.items(); ++item) {
      const Work work = schedule.at(item);
      expect(work.row % shape.tile.m == 0 && work.col % shape.tile.n == 0 && work.k_tiles > 0);
      expect(work.matrix < shape.matrices && work.row >= 0 && work.col >= 0);
      if (work.row >= shape.m || work.col >= shape.n) {
        expect(item % shape.multicast.blocks() != 0, "a cluster's first tile lies inside");
        continue;
      }
      int& k_done = covered[{work.matrix, work.row, work.col}];
      expect(work.k_begin == k_done, "splits ascend with no gap or overlap");
      k_done += work.k_tiles;
    }
    expect(std::ssize(covered) ==
           shape.matrices * ceil_div(shape.m, shape.tile.m) * ceil_div(shape.n, shape.tile.n));
    for (const auto& [tile, k_done] : covered) expect(k_done == ceil_div(shape.k, shape.tile.k));
  }
}

TCMM_TEST(blocks_of_a_cluster_agree_on_what_they_share) {
  Random random(3);
  for (int trial = 0; trial < 500; ++trial) {
    const Schedule::Shape shape = random_shape(random);
    const Schedule schedule(shape);
    const auto [down, across] = shape.multicast;
    const uint32_t cluster = shape.splits_together ? shape.splits : down * across;
    for (uint32_t item = 0; item < schedule.items(); ++item) {
      const auto rank = static_cast<int>(item % cluster);
      const Work first = schedule.at(item - rank);
      const Work work = schedule.at(item);
      expect(work.matrix == first.matrix);
      if (shape.raster == Raster::AlongM && shape.splits_together) {
        const Work plain = schedule.at<true>(item);
        expect(plain.row == work.row && plain.col == work.col && plain.k_begin == work.k_begin &&
               plain.matrix == work.matrix);
      }
      expect(work.row == first.row + rank / across % down * shape.tile.m);
      expect(work.col == first.col + rank % across * shape.tile.n);
      expect(work.split == (shape.splits_together ? rank : first.split));
    }
  }
}

TCMM_TEST(stream_k_gives_every_k_tile_to_one_block) {
  Random random(4);
  int with_fillers = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Schedule::Shape shape = random_shape(random);
    shape.splits = 1;
    shape.k = random.size(20000);
    const Schedule schedule(shape);
    const int cluster = shape.multicast.blocks();
    const int blocks = cluster * (1 + random.below(132 / cluster));
    const int64_t k_tiles = ceil_div(shape.k, shape.tile.k);
    const StreamK::Grain grain =
        trial % 2 == 0 ? StreamK::Grain{} : StreamK::Grain{16, 3, 0.5, 400};
    const StreamK stream(shape.items(), blocks, k_tiles, grain);
    std::map<uint32_t, std::map<int, int>> ranges;  // By tile, then by the first K tile
    for (int block = 0; block < blocks; ++block) {
      int parts_taken = 0;
      uint32_t leader = block - block % cluster;
      for (uint32_t item = block; item < stream.items(); item = stream.next(item, blocks)) {
        const Work work = stream.at(schedule, item);
        expect(work.k_tiles == stream.at(schedule, leader).k_tiles, "a cluster stays in step");
        leader = stream.next(leader, blocks);
        const bool is_cut = stream.is_cut(item);
        const uint32_t tile = is_cut ? stream.whole_tiles() + stream.part_of(item).tile : item;
        expect(work.row == schedule.at(tile).row && work.col == schedule.at(tile).col);
        expect(work.k_tiles > 0 && ranges[tile].emplace(work.k_begin, work.k_tiles).second);
        parts_taken += is_cut ? 1 : 0;
      }
      expect(parts_taken <= grain.most_filler_parts);
      with_fillers += parts_taken > 1 ? 1 : 0;
    }
    expect(std::ssize(ranges) == shape.items());
    for (const auto& [tile, parts] : ranges) {
      int k_done = 0;
      for (const auto& [first, count] : parts)
        expect(first == std::exchange(k_done, first + count));
      expect(k_done == k_tiles);
      expect(std::ssize(parts) == (tile < stream.whole_tiles() ? 1 : stream.parts()));
    }
  }
  expect(with_fillers > 100);
}

TCMM_TEST(a_blocked_raster_makes_4x4_groups) {
  const Schedule schedule({.m = 4096,
                           .n = 3072,
                           .k = 64,
                           .matrices = 1,
                           .tile = {128, 64, 64},
                           .raster = Raster::Blocked});
  for (uint32_t first = 0; first < schedule.items(); first += 16) {
    std::set<int> rows;
    std::set<int> cols;
    for (uint32_t item = first; item < first + 16; ++item) {
      rows.insert(schedule.at(item).row);
      cols.insert(schedule.at(item).col);
    }
    expect(rows.size() == 4 && cols.size() == 4);
  }
}

}  // namespace
}  // namespace tcmm::test

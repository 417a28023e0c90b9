#pragma once

// The costs that several families share.
// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm {

/// Memory traffic, and the kernels that run before and after a GEMM.
struct CommonCosts {
  double dram_read = 0.1666;          ///< For each megabyte of the operands
  double dram_write = 0.1791;         ///< For each megabyte of the output
  double copy_start_up = 2.543;       ///< To launch the copy of one or both operands
  double realign_copy = 0.6988;       ///< For each megabyte of a copy that keeps the layout
  double scaling_start_up = 4.94;     ///< Added for each operand that is scaled to fp16
  double scale_rows = 0.5573;         ///< For each megabyte of one that is K-major
  double scale_columns = 0.8654;      ///< For each megabyte of any other, which is read twice
  double gather_copy = 0.6044;        ///< For each megabyte of any other copy
  double cast_start_up = 3.316;       ///< To launch the cast to fp8
  double cast = 0.5496;               ///< For each megabyte that it reads
  double cast_unaligned = 1.5;        ///< The same if lines are not aligned to 16 bytes
  double reduction_start_up = 2.093;  ///< To launch the split-K reduction
  double reduction_split = 0.001118;  ///< For each split that it adds
  double reduction_bytes = 0.6236;    ///< For each megabyte of partial sums
};

/// For kernels whose blocks walk tiles along K. An "extra" is a fraction of the time or the bytes
/// that it adds to.
struct TileCosts {
  double late_start = 0.6867;         ///< Added when the next kernel has no room to set up early
  double start_on_idle_sms = 0.1088;  ///< Added instead when its only room is on idle SMs
  double crowding = 0.5939;         ///< Extra blocks on the busiest SM, when SMs have room to spare
  double sm_read = 5.103;           ///< For each megabyte that one SM loads
  double l2_energy = 0.114;         ///< For each megabyte from L2, at the power limit
  double l2_crossbar = 0.3008;      ///< For each megabyte that crosses from L2 to the GPCs
  double dram_idle_sms = 0.3676;    ///< Extra DRAM time, times the ratio of idle to busy SMs
  double dram_waves = 0.5637;       ///< Extra DRAM time when an SM runs several tiles
  double dram_by_threads = 0.3314;  ///< Extra DRAM time of a kernel that does not load by TMA
  double odd_pitch = 0.9315;        ///< Extra bytes when lines start anywhere in a 32-byte sector
  double odd_sector_pitch = 0.2624;  ///< Extra bytes when they start on sectors, not cache lines
  double word_latency = 0.2036;      ///< Extra latency of loads that are aligned to 4 bytes only
  double element_latency = 3.334;    ///< Extra latency of loads that are not aligned to 4 bytes
  double element_step = 0.0001919;   ///< Extra SM time of those loads
  double activation = 0.8086;        ///< Extra time of an epilogue with an activation
  double matrix_input = 0.7126;      ///< Extra time of an epilogue that reads an M x N matrix
  double later_store = 1.377;        ///< Each further wave's epilogue, as a multiple of `store`
  double store_issue = 0.6859;       ///< The share of an epilogue that stalls the SM's other blocks
  double stream_start_up = 2.169;    ///< To join the parts of a tile that stream-K has cut
  double stream_part = 1.366;        ///< For each 128 x 128 accumulators of each of those parts
};

/// For a configuration that launches one block per tile. A step is one K tile.
struct BlockCosts {
  double start_up;     ///< A launch that does almost nothing
  double step;         ///< An SM's time for a step, which its blocks must share
  double step_alone;   ///< A block's time for a step, however idle its SM is
  double step_energy;  ///< An SM's time for a step when the whole card is at its power limit
  double store;        ///< A tile's epilogue
};

}  // namespace tcmm

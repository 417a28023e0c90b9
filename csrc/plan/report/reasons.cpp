#include "plan/report/reasons.h"

#include "core/error.h"
#include "plan/families/rules.h"
#include "plan/ranking.h"
#include "plan/schedule/shape.h"

namespace tcmm {
namespace {

std::string why_copied(const Access& access, const Config& config) {
  if (!access.contiguous) return "is strided along both dimensions";
  if (config.load == Load::ByLibrary) return "spans more than 2 GB";
  if (!access.aligned) return "is not aligned to 16 bytes";
  return config.transposes() ? "is read faster when K-major" : "must be K-major";
}

class Clauses {
 public:
  explicit Clauses(std::string first) : text_(std::move(first)) {}

  template <class... Parts>
  void add_if(bool applies, const Parts&... parts) {
    if (applies) text_ += concat("; ", parts...);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

std::string why_chosen(const Plan& plan, const Pass& pass) {
  const std::optional<Measured> measured = tuning_of(plan.main.task, plan.gpu);
  if (pass.task.options.kernel)
    return concat("forced by the kernel option", measured ? ", and tuned" : "");
  if (measured) {
    return concat("a loaded tuning found it the fastest of tcmm's kernels",
                  measured->beats_pytorch.value_or(false) ? ", and faster than PyTorch's" : "");
  }
  const Config& config = pass.choice.config();
  return rules_of(config.family).reason(config, pass.task, plan.gpu);
}

const char* how_cut(CopyKind kind) {
  switch (kind) {
    case CopyKind::Fp8: return "scaled and rounded to fp8";
    case CopyKind::ScaledFp16: return "scaled to float16, unless their range needs true TF32";
    case CopyKind::Limbs:
    case CopyKind::Bf16Pieces:
    case CopyKind::Fp16Pieces: return "cut into narrower pieces";
    case CopyKind::None:
    case CopyKind::Realign:
    case CopyKind::Gather:
    case CopyKind::RealForm: break;
  }
  return "copied";
}

void add_copies(const Pass& pass, Clauses& clauses) {
  const Config& config = pass.choice.config();
  const bool cuts = config.facts().always_cuts(pass.task.dtype);
  clauses.add_if(cuts, "both operands are first ", how_cut(config.facts().cut));
  const bool swapped = pass.problem.transposed;
  clauses.add_if(!cuts && pass.choice.copy_a, swapped ? "b" : "a", " is copied since it ",
                 why_copied(pass.task.a, config));
  clauses.add_if(!cuts && pass.choice.copy_b, swapped ? "a" : "b", " is copied since it ",
                 why_copied(pass.task.b, config));
}

void add_schedule(const Pass& pass, const Gpu& gpu, Clauses& clauses) {
  const Choice& choice = pass.choice;
  const KernelSchedule schedule = choice.config().schedule;
  if (schedule == KernelSchedule::Unknown) return;
  if (schedule != KernelSchedule::PerThread) {
    const int64_t tiles = work_items(pass.task, choice) / choice.splits;
    clauses.add_if(true, tiles, tiles == 1 ? " tile" : " tiles", " for ", gpu.sm_count, " SMs");
    clauses.add_if(choice.blocks_per_sm > 1, "an SM holds up to ", choice.blocks_per_sm, " blocks");
  }
  const bool in_workspace = choice.split_k == SplitK::Workspace;
  clauses.add_if(choice.splits > 1, "to fill the GPU, K is split ",
                 in_workspace ? "through the workspace" : "within a block or cluster");
  clauses.add_if(choice.split_k == SplitK::Cluster, "each cluster has ", choice.cluster_size(),
                 " blocks");
  clauses.add_if(choice.split_k == SplitK::Stream, "stream-K spreads the last wave over the SMs");
  clauses.add_if(choice.multicast.blocks() > 1, choice.multicast.m, "x", choice.multicast.n,
                 " blocks share their loads");
  clauses.add_if(choice.blocked_raster, "neighbouring blocks take a square of tiles");
}

}  // namespace

std::string reason_for(const Plan& plan, const Pass& pass, Precision precision) {
  const Task& task = pass.task;
  const Options& options = task.options;
  if (is_empty(pass.problem)) return "the output is empty, so nothing runs";
  if (task.k == 0) return "K or alpha is 0, so only the epilogue runs";

  const Config& config = pass.choice.config();
  Clauses clauses(why_chosen(plan, pass));
  const bool serves_mode =
      options.precision == Precision::Fp8 ? is_half(task.dtype) : task.dtype == Dtype::F32;
  clauses.add_if(serves_mode && precision != options.precision, "ieee runs because ",
                 name_of(options.precision),
                 plan.gpu.has_hopper_code && !options.kernel &&
                         !(options.batch_invariant && is_half(task.dtype))
                     ? " would be no faster at this size"
                     : " is not available with this kernel, GPU and options");
  clauses.add_if(find_measured(plan.main.task, plan.gpu) && !tuning_of(plan.main.task, plan.gpu),
                 "a loaded tuning's choice is not a candidate in this build, so tune again");
  clauses.add_if(options.saves_memory, "memory ran out, so the operands are read in place");
  add_copies(pass, clauses);
  add_schedule(pass, plan.gpu, clauses);
  const int64_t segment = plan.main.segment_length;
  clauses.add_if(segment > 0, "for accuracy, K is summed in segments of ", segment);
  clauses.add_if(segment == 0 && !options.may_split_k() && config.load != Load::ByLibrary,
                 options.batch_invariant ? "batch invariance" : "PyTorch's setting",
                 " rules out a split of K");
  clauses.add_if(plan.up.has_value(), "the gate's two products run one after the other");
  return clauses.text();
}

}  // namespace tcmm

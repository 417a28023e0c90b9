#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "ops/backend/outcome.h"
#include "ops/call.h"
#include "ops/check/check.h"

// Counts the distinct CUDA products of the whole process. All of this is thread-safe.
namespace tcmm::ops {

/// Returns the ticket that names this recording. Several may be active at once.
int64_t begin_recording();
void end_recording(int64_t ticket);

/// How often each product ran since this was last asked. A key is the product as JSON.
std::map<std::string, int64_t> take_recorded(int64_t ticket);

bool is_recording();

void record_direct_call(const Call& call, const Checked& checked, const Outputs& outputs,
                        const Outcome& outcome);

/// `out` is undefined unless the caller gave one.
void record_aten_call(std::string_view name, const Call& call, const Tensor& out,
                      const Outcome& outcome);

}  // namespace tcmm::ops

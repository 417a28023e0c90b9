#!/bin/sh
# Usage: check_ptxas.sh ON|OFF COMPILER ARGUMENTS...
# ptxas reports three things that ruin a kernel's speed as mere notes. With ON they fail a
# compile for Hopper alone, the GPU that the kernels are tuned on. A note does not name its
# architecture, so a compile that includes any other only prints it.
strict=$1
shift
if printf '%s\n' "$@" | grep -Eo 'arch=compute_[0-9]+' | grep -qv '_90$'; then strict=OFF; fi
output=$("$@" 2>&1)
status=$?
[ -z "$output" ] || printf '%s\n' "$output" >&2
[ "$status" -eq 0 ] && [ "$strict" = ON ] || exit "$status"

if printf '%s' "$output" | grep -Eq "are spilled|instructions are serialized|setmaxnreg.* ignored"; then
  echo "error: ptxas spilled registers, serialised wgmma or ignored setmaxnreg (see above)." \
    "The results would be right but slow. To build anyway, set TCMM_STRICT_PTXAS=OFF." >&2
  exit 1
fi

#!/bin/sh
# Usage: check_ptxas.sh ON|OFF COMPILER ARGUMENTS...
# ptxas reports three things that ruin a kernel's speed as mere notes. With ON they fail the build.
strict=$1
shift
output=$("$@" 2>&1)
status=$?
[ -z "$output" ] || printf '%s\n' "$output" >&2
[ "$status" -eq 0 ] && [ "$strict" = ON ] || exit "$status"

if printf '%s' "$output" | grep -Eq "are spilled|instructions are serialized|setmaxnreg.* ignored"; then
  echo "error: ptxas spilled registers, serialised wgmma or ignored setmaxnreg (see above)." \
    "The results would be right but slow. To build anyway, set TCMM_STRICT_PTXAS=OFF." >&2
  exit 1
fi

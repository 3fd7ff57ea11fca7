#!/bin/sh
# Discovery agrees with nvidia-smi, and every GPU passes, alone and in a plan with tensor shards.
set -eu

# saved FILE COMMAND...: shows its output too. A pipe to tee would lose its exit status.
saved() {
    file=$1 status=0
    shift
    "$@" >"$file" || status=$?
    cat "$file"
    return $status
}
saved local.yaml "$DPENGINE" import local

uuids() { grep -oE '[0-9a-f]{8}-[0-9a-f-]{27}'; }
# The stand-in driver's GPUs are none of nvidia-smi's.
if command -v nvidia-smi >/dev/null && [ -z "${STANDIN_MACHINE-}" ]; then
    saved listed nvidia-smi -L
    { grep -v MIG- listed; grep MIG- listed || true; } | uuids >theirs
    uuids <local.yaml | diff - theirs
    nvidia-smi topo -m || true
    # Both count memory in use without the driver's own. A desktop's may change between the two.
    saved theirs.csv nvidia-smi --query-gpu=index,memory.used --format=csv,noheader,nounits
    saved ours.csv "$DPENGINE" gpus -o csv
    awk -F, 'NR == FNR { theirs[$1 + 0] = $2; next }
        FNR > 1 && $2 in theirs && theirs[$2] ~ /^ *[0-9]+$/ && $7 != "" &&
            ($7 / 1048576 - theirs[$2]) ^ 2 > 128 ^ 2 { print "memory differs on GPU", $2; exit 1 }' \
        theirs.csv ours.csv
fi

"$DPENGINE" gpus
"$DPENGINE" check
saved findings.csv "$DPENGINE" check -o csv
if grep -E ',(unchecked|busy),' findings.csv; then
    echo "a test did not run"
    exit 1
fi

cat >job.yaml <<'END'
name: shards
jobs:
  - name: worker
    device: gpu
    share: 0.4
    replicas: 2
    tensors:
      - {name: a, shape: [1021, 509], dtype: bfloat16}
      - {name: b, shape: [3, 333], dtype: complex128}
      - {name: c, shape: [77777], dtype: int8}
END
saved plan.csv "$DPENGINE" plan job.yaml -o csv
[ "$(grep -c ',passed' plan.csv)" = 2 ]

#!/bin/sh
# Discovery agrees with nvidia-smi, and every GPU passes, alone and in a plan with tensor shards.
set -eu
"$DPENGINE" import local | tee local.yaml

uuids() { grep -oE '(GPU|MIG)-[0-9a-f-]{36}'; }
if command -v nvidia-smi >/dev/null; then
    nvidia-smi -L | uuids | sort -s -k1.1,1.3 >theirs
    uuids <local.yaml | diff - theirs
    nvidia-smi topo -m || true
fi

"$DPENGINE" check
"$DPENGINE" check -o csv | tee findings.csv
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
"$DPENGINE" plan job.yaml -o csv | tee plan.csv
[ "$(grep -c ',passed' plan.csv)" = 2 ]

x-token: &token s3cret
x-base: &base
  env: &env {TOKEN: *token, STEPS: 010}
  command: [train, *token, "two\nlines", '']
name: anchors
cluster: {hosts: [{names: localhost, visible: }]}
gpus: [1, 0]
hold: 1h30m
jobs:
  - <<: *base
    name: a
    mesh: &mesh [{ids: [[0, 2], [1, 3]], within: {-1: nvlink}}, {shape: 2}]
    tensors: [{name: w, shape: [5, 3], dtype: bf16, shard: [d0, ~]}]
  - {name: b, colocate_with: a, mesh: *mesh, env: {<<: *env, STEPS: !!str 2}}
  - name: c
    colocate_with: b
    hosts: ["n[1-2]", m]
    command: |
      echo one
rules:
  - {match: /job:a/task:*, device: "cuda:1"}

# The actor, its rollout engine and the reference model share the same 32 GPUs, each with a
# mesh of its own. The reward model gets its own GPUs, in the same rack.
name: rlhf
cluster: clusters/a100.yaml
jobs:
  - name: actor
    memory: 60GiB
    mesh: {shape: [4, 8], axes: [dp, tp], within: {tp: nvlink}}
  - name: rollout
    colocate_with: actor
    time_shared: true         # it takes turns with the actor, so their memory does not add up
    memory: 62GiB
    mesh: {shape: [16, 2], axes: [dp, tp], within: {tp: nvlink}}
  - name: reference
    colocate_with: actor
    memory: 16GiB             # this model stays loaded, so its memory adds to the actor's
    mesh: {shape: [4, 8], axes: [dp, tp]}
  - name: reward
    memory: 40GiB
    mesh: {shape: [4], axes: [tp], within: {tp: nvlink}}
    near: {job: actor, within: rack}

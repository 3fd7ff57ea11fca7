# A PCIe box that a group shares. The fine-tune gets a bridged pair, the evaluation a GPU with no
# bridge, and the notebooks a quarter of a GPU each.
name: lab-box
cluster: clusters/lab-box.yaml
hold: 8h
jobs:
  - name: finetune
    memory: 60GiB
    cpus: 16
    mesh:
      shape: [2]
      axes: [dp]
      within: {dp: nvlink}
  - name: evaluate
    model: L40S
    cpus: 8
  - name: notebook
    replicas: 3
    share: 0.25
    memory: 10GiB
    cpus: 2

# A PCIe machine that a group shares. The fine-tuning job gets two GPUs joined by an NVLink bridge.
# The evaluation gets an L40S, and each of the three notebooks gets a quarter of a GPU.
name: lab-box
cluster: clusters/lab-box.yaml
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

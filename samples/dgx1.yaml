# A DGX-1 has no NVSwitch, so the order of the ranks matters. In index order, a ring of eight GPUs
# uses some single NVLinks and crosses PCIe twice. The planned order uses only double NVLinks.
name: dgx1
cluster: clusters/dgx1.yaml
jobs:
  - name: trainer
    memory: 28GiB
    mesh:
      shape: [8]
      axes: [dp]

# A DGX-1 has no NVSwitch, so the order of the ranks matters: in index order a ring of eight runs
# over single links and twice over PCIe, and in the planned order it stays on double links.
name: dgx1
cluster: clusters/dgx1.yaml
jobs:
  - name: trainer
    memory: 28GiB
    mesh:
      shape: [8]
      axes: [dp]

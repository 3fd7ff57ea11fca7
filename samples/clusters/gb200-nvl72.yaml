# Four GB200 NVL72 racks, each of 18 trays with 4 GPUs.
example: true                 # nothing runs on these hosts; remove this for real ones
levels: [rack]
nvlink_level: rack            # NVLink joins all 72 GPUs of a rack
defaults:
  cpus: 144
  memory: 960GB
  gpus: {count: 4, model: GB200, memory: 186GB, nvlink: all}
hosts:
  - {names: "nvl1-tray[01-18]", at: {rack: nvl1}}
  - {names: "nvl2-tray[01-18]", at: {rack: nvl2}}
  - {names: "nvl3-tray[01-18]", at: {rack: nvl3}}
  - {names: "nvl4-tray[01-18]", at: {rack: nvl4}}

# Eight GB200 NVL72 racks on a non-blocking network. A rack has 18 trays, each with 4 GPUs and 4 cards.
example: true                 # nothing runs on these hosts; remove this for real ones
levels: [rack]
nvlink_level: rack            # NVLink joins all 72 GPUs of a rack
rails: true
defaults:
  nics: {count: 4, speed: 400Gb/s}
  gpus: {count: 4, model: GB200, memory: 186GB, nvlink: all}
hosts:
  - {names: "gb1-[01-18]", at: {rack: r1}}
  - {names: "gb2-[01-18]", at: {rack: r2}}
  - {names: "gb3-[01-18]", at: {rack: r3}}
  - {names: "gb4-[01-18]", at: {rack: r4}}
  - {names: "gb5-[01-18]", at: {rack: r5}}
  - {names: "gb6-[01-18]", at: {rack: r6}}
  - {names: "gb7-[01-18]", at: {rack: r7}}
  - {names: "gb8-[01-18]", at: {rack: r8}}

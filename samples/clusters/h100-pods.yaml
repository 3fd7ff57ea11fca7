# 24,576 H100s in the shape that the Llama 3 paper (Meta, 2024) describes. A pod of 384 hosts is
# non-blocking, and its uplink has a seventh of its cards' bandwidth.
example: true                 # nothing runs on these hosts; remove this for real ones
levels: [pod]
oversubscription: {pod: 7}
defaults:
  nics: {count: 8, speed: 400Gb/s}
  gpus: {count: 8, model: H100, memory: 80GiB, nvlink: all}
hosts:
  - {names: "gpu[0001-0384]", at: {pod: p0}}
  - {names: "gpu[0385-0768]", at: {pod: p1}}
  - {names: "gpu[0769-1152]", at: {pod: p2}}
  - {names: "gpu[1153-1536]", at: {pod: p3}}
  - {names: "gpu[1537-1920]", at: {pod: p4}}
  - {names: "gpu[1921-2304]", at: {pod: p5}}
  - {names: "gpu[2305-2688]", at: {pod: p6}}
  - {names: "gpu[2689-3072]", at: {pod: p7}}

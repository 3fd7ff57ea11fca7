# Units of up to 32 hosts. Each unit has a leaf switch for each of a host's 8 cards, and half as
# much bandwidth up to the spine. The gaps in the names are hosts that are away for repair.
example: true                 # nothing runs on these hosts; remove this for real ones
levels: [unit]
rails: true
oversubscription: {unit: 2}
defaults:
  nics: {count: 8, speed: 400Gb/s}
  gpus: {count: 8, model: H800, memory: 80GiB, nvlink: all, nvlink_speed: 200GB/s}
hosts:
  - {names: "h800-[001-032]", at: {unit: u0}}
  - {names: "h800-[033-062]", at: {unit: u1}}
  - {names: "h800-[065-096]", at: {unit: u2}}
  - {names: "h800-[097-123]", at: {unit: u3}}
  - {names: "h800-[129-160]", at: {unit: u4}}
  - {names: "h800-[161-192]", at: {unit: u5}}
  - {names: "h800-[193-221]", at: {unit: u6}}
  - {names: "h800-[225-256]", at: {unit: u7}}
  - {names: "h800-[257-287]", at: {unit: u8}}
  - {names: "h800-[289-312]", at: {unit: u9}}

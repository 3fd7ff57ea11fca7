// What a query means: { assignment } for one rank, { slots, title } for several devices, or null.

function slotsOfHosts(hosts) {
  return hosts.flatMap((host) =>
    Array.from({ length: host.gpus.length + 1 }, (_, i) => host.cpuSlot + i),
  );
}

function hostsUnder(domain) {
  return domain.children.length ? domain.children.flatMap(hostsUnder) : domain.hosts;
}

// "317", "trainer rank 317", "pp=2 dp=5", "/job:ps/replica:1/task:0".
function findRanks(model, query) {
  const words = query
    .replace(/\/device:.*/, "")
    .split(/[\s/:=,]+/)
    .filter(Boolean);
  const wanted = new Map();
  let jobs = model.jobs;
  const named = (name) => model.jobs.filter((job) => job.name.toLowerCase() === name);
  for (let i = 0; i < words.length; i++) {
    if (/^\d+$/.test(words[i])) wanted.set("rank", Number(words[i]));
    else if (words[i] === "job" && i + 1 < words.length) jobs = named(words[++i]);
    else if (i === 0 && named(words[0]).length) jobs = named(words[0]);
    else if (/^\d+$/.test(words[i + 1] ?? "")) wanted.set(words[i], Number(words[++i]));
    else return null;
  }

  const assignments = [];
  for (const job of jobs) {
    const readers = new Map([
      ...job.axes.map((axis) => [axis.name.toLowerCase(), (i) => axis.coordinate(i % job.ranks)]),
      ["rank", (i) => i % job.ranks],
      ["task", (i) => Math.floor((i % job.ranks) / job.devices_per_task)],
      ["replica", (i) => Math.floor(i / job.ranks)],
    ]);
    const tests = Array.from(wanted, ([key, value]) => [readers.get(key), value]);
    if (tests.some(([read]) => !read)) continue;
    for (let i = 0; i < job.replicas * job.ranks; i++)
      if (tests.every(([read, value]) => read(i) === value))
        assignments.push(job.firstAssignment + i);
  }
  if (assignments.length === 1 || (assignments.length && wanted.has("rank")))
    return { assignment: assignments[0], alike: assignments.length - 1 };
  return assignments.length
    ? {
        slots: assignments.map((assignment) => model.slotOfAssignment[assignment]),
        title: counted(assignments.length, "rank"),
      }
    : null;
}

function findInSlot(model, slot, title) {
  const assignment = model.firstAssignmentOfSlot[slot];
  return assignment === NONE ? { slots: [slot], title } : { assignment };
}

// "gpu001", "gpu001:3", "p0/r3", or the start of a UUID.
function findPlace(model, query) {
  const [, name, physical] = query.match(/^(.*?)(?::(\d+))?$/s);
  const host = model.hosts.find((candidate) => candidate.name.toLowerCase() === name);
  if (host && physical === undefined) return { slots: slotsOfHosts([host]), title: host.name };
  if (host && physical < host.gpus.length)
    return findInSlot(model, host.cpuSlot + 1 + Number(physical), query);

  const domains = model.domains.filter(({ name, path }) =>
    [name, path].some((text) => text.toLowerCase() === query),
  );
  if (domains.length)
    return {
      slots: slotsOfHosts(domains.flatMap(hostsUnder)),
      title: `${domains[0].level} ${query}`,
    };

  for (const { gpus, cpuSlot } of /^(gpu|mig)-./.test(query) ? model.hosts : []) {
    const index = gpus.findIndex(({ uuid }) => uuid?.toLowerCase().startsWith(query));
    if (index !== NONE) return findInSlot(model, cpuSlot + 1 + index, gpus[index][1]);
  }
  return null;
}

// "placement 12", "drained", "free".
function findOthers(model, query) {
  const named = model.data.named_holders.findIndex((name) => name.toLowerCase() === query);
  const holder = Number(query.match(/^placement\s*([1-9]\d*)$/)?.[1] ?? -1 - named);
  const state = STATES.indexOf(query);
  const matches = holder
    ? (slot) => model.holders[slot] === holder
    : (slot) => model.states[slot] === state && model.firstAssignmentOfSlot[slot] === NONE;
  const slots = holder || state !== NONE ? Array.from(model.states.keys()).filter(matches) : [];
  return slots.length ? { slots, title: query } : null;
}

function findHostsLike(model, query) {
  const hosts = model.hosts.filter((host) => host.name.toLowerCase().includes(query));
  return hosts.length ? { slots: slotsOfHosts(hosts), title: `Hosts with “${query}”` } : null;
}

function search(model, typed) {
  const query = typed.trim().toLowerCase();
  if (/^\d+$/.test(query)) return findRanks(model, query) ?? findPlace(model, query);
  return (
    findPlace(model, query) ??
    findOthers(model, query) ??
    findRanks(model, query) ??
    findHostsLike(model, query)
  );
}

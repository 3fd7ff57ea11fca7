// The plan, indexed for drawing. A slot is a device: each host has one for its CPU, then one for
// each GPU. An assignment is one rank of one replica, numbered through all the jobs.

const NONE = -1;
const STATES = ["free", "hidden", "held", "queued", "busy", "drained"];
const [FREE, HIDDEN, HELD, QUEUED, BUSY, DRAINED] = STATES.keys();

const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : /(s|x|ch)$/.test(noun) ? "es" : "s"}`;

class Model {
  constructor(data) {
    this.data = data;
    this.indexCluster();
    this.indexUplinks();
    this.indexOthers();
    this.indexAssignments();
    this.checks = new Map(
      data.checks
        .filter((check) => check.result !== "host")
        .map((check) => [this.findSlot(check), check]),
    );
  }

  indexCluster() {
    const { domains, hosts, kinds, levels } = this.data;
    this.domains = [];
    for (const [name, parentIndex] of domains) {
      const parent = this.domains[parentIndex];
      const depth = parent ? parent.depth + 1 : 0;
      const path = depth > 1 ? `${parent.path}/${name}` : name;
      const domain = {
        name,
        path,
        parent,
        depth,
        level: levels[depth - 1],
        children: [],
        hosts: [],
      };
      parent?.children.push(domain);
      this.domains.push(domain);
    }
    this.slotCount = 0;
    this.hosts = hosts.map(([name, domain, kind]) => {
      const host = { name, domain: this.domains[domain], ...kinds[kind], cpuSlot: this.slotCount };
      host.domain.hosts.push(host);
      this.slotCount += 1 + host.gpus.length;
      return host;
    });
    this.hasBoxes = Boolean(kinds[0].nvlinks);
    this.hostsByName = new Map(this.hosts.map((host) => [host.name, host]));
    this.hostOfSlot = new Uint32Array(this.slotCount);
    this.states = new Uint8Array(this.slotCount);
    this.hosts.forEach((host, index) => {
      const end = host.cpuSlot + 1 + host.gpus.length;
      this.hostOfSlot.fill(index, host.cpuSlot, end);
      this.states.fill(HIDDEN, host.cpuSlot + 1, end);
      for (const physical of host.visible) this.states[host.cpuSlot + 1 + physical] = FREE;
    });
  }

  // An uplink's load is the part of its axis's time for which it is sending.
  indexUplinks() {
    this.uplinks = this.data.uplinks.map(([index, axisIndex, seconds, time, bytes]) => {
      const domain = this.domains[index];
      const axis = this.data.hops[axisIndex];
      const load = seconds / Math.max(axis.time, seconds);
      const isBottleneck = axis.link === domain.level && load > 0.999;
      return (domain.uplink = { domain, axis, seconds, time, bytes, load, isBottleneck });
    });
  }

  indexOthers() {
    this.holders = new Int32Array(this.slotCount);
    this.shares = new Uint16Array(this.slotCount);
    for (const [host, physical, count, block, holder, share] of this.data.others) {
      const first = this.hosts[host].cpuSlot + 1 + physical;
      this.states.fill(HELD + block, first, first + count);
      this.holders.fill(holder, first, first + count);
      this.shares.fill(share, first, first + count);
    }
  }

  indexAssignments() {
    this.jobs = this.data.jobs;
    this.assignmentCount = this.jobs.reduce((sum, job) => sum + job.replicas * job.ranks, 0);
    this.slotOfAssignment = new Uint32Array(this.assignmentCount);
    this.jobOfAssignment = new Uint32Array(this.assignmentCount);
    this.logicalOfAssignment = new Uint16Array(this.assignmentCount);
    let assignment = 0;
    this.jobs.forEach((job, index) => {
      Object.assign(job, { index, firstAssignment: assignment, axes: job.meshes.flatMap(axesOf) });
      for (const [host, physical, logical, count] of job.devices) {
        for (let i = 0; i < count; i++, assignment++) {
          this.slotOfAssignment[assignment] = this.hosts[host].cpuSlot + 1 + physical + i;
          this.logicalOfAssignment[assignment] = logical + i;
          this.jobOfAssignment[assignment] = index;
        }
      }
    });
    this.firstAssignmentOfSlot = new Int32Array(this.slotCount).fill(NONE);
    this.nextAssignmentInSlot = new Int32Array(this.assignmentCount);
    while (assignment-- > 0) {
      const slot = this.slotOfAssignment[assignment];
      this.nextAssignmentInSlot[assignment] = this.firstAssignmentOfSlot[slot];
      this.firstAssignmentOfSlot[slot] = assignment;
    }
  }

  // A holder below 0 is not a placement of this store.
  holderText(holder) {
    return holder < 0 ? this.data.named_holders[-1 - holder] : `placement ${holder}`;
  }

  findSlot({ host, physical }) {
    const found = this.hostsByName.get(host);
    return found && (physical ?? NONE) < found.gpus.length
      ? found.cpuSlot + 1 + (physical ?? NONE)
      : NONE;
  }

  slot(slot) {
    const host = this.hosts[this.hostOfSlot[slot]];
    const physical = slot === host.cpuSlot ? null : slot - host.cpuSlot - 1;
    return { host, physical, gpu: host.gpus[physical] };
  }

  assignment(assignment) {
    const job = this.jobs[this.jobOfAssignment[assignment]];
    const rank = (assignment - job.firstAssignment) % job.ranks;
    const replica = (assignment - job.firstAssignment - rank) / job.ranks;
    return { job, replica, rank, task: Math.floor(rank / job.devices_per_task) };
  }

  *assignmentsIn(slot) {
    for (let at = this.firstAssignmentOfSlot[slot]; at !== NONE; at = this.nextAssignmentInSlot[at])
      yield at;
  }

  // Of the GPUs that are not in the plan.
  statesPresent() {
    const isOtherGpu = (slot) =>
      this.firstAssignmentOfSlot[slot] === NONE &&
      slot !== this.hosts[this.hostOfSlot[slot]].cpuSlot;
    const states = new Set(this.states.filter((_, slot) => isOtherGpu(slot)));
    // A box's bars also show others' shares of the plan's own GPUs.
    if (this.hasBoxes && this.shares.some(Boolean)) states.add(HELD);
    return [...states].sort();
  }

  slotsOf(job) {
    const first = job.firstAssignment;
    return this.slotOfAssignment.subarray(first, first + job.replicas * job.ranks);
  }

  // The assignment's group along each axis that it is on, as slots.
  groupsOf(assignment) {
    const { job, rank } = this.assignment(assignment);
    return job.axes
      .filter((axis) => axis.size > 1 && axis.coordinate(rank) !== NONE)
      .map((axis) => ({
        axis,
        coordinate: axis.coordinate(rank),
        slots: axis.group(rank).map((member) => this.slotOfAssignment[assignment - rank + member]),
      }));
  }

  // "1 host", "128 hosts in 4 racks".
  extent(slots) {
    const hosts = new Set(Array.from(slots, (slot) => this.hostOfSlot[slot]));
    const parts = [];
    let domains = new Set(Array.from(hosts, (host) => this.hosts[host].domain));
    for (const level of hosts.size > 1 ? [...this.data.levels].reverse() : []) {
      parts.push(counted(domains.size, level));
      if (domains.size === 1) break;
      domains = new Set(Array.from(domains, (domain) => domain.parent));
    }
    return counted(hosts.size, "host") + (parts.length ? ` in ${parts.join(", ")}` : "");
  }
}

function axesOf(mesh) {
  let stride = mesh.axes.reduce((product, axis) => product * axis.size, 1);
  const meshSize = stride;
  const positions = mesh.ids && new Map(mesh.ids.map((rank, position) => [rank, position]));
  const positionOf = (rank) =>
    positions ? (positions.get(rank) ?? NONE) : rank < meshSize ? rank : NONE;
  return mesh.axes.map(({ name, size }) => {
    const step = (stride /= size);
    const coordinate = (rank) => {
      const position = positionOf(rank);
      return position === NONE ? NONE : Math.floor(position / step) % size;
    };
    const group = (rank) => {
      const first = positionOf(rank) - coordinate(rank) * step;
      return Uint32Array.from(
        { length: size },
        (_, i) => mesh.ids?.[first + i * step] ?? first + i * step,
      );
    };
    return { name, size, coordinate, group };
  });
}

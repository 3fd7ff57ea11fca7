// The text around the map. Lists show their first rows and count the rest.

const MOST_ROWS = 12;

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const deviceText = (device) => `${device.host}${device.physical === null ? "" : `:${device.physical}`}`;

function isTroubled(check) {
  return Boolean(check) && (["failed", "busy"].includes(check.result) || check.tests.some((test) => test.result === "slow"));
}

function swatch(colour) {
  const node = element("i", "swatch");
  node.style.backgroundColor = cssColour(colour);
  return node;
}

// Clicking it searches for `query`.
function link(text, query = text) {
  const node = element("button", "link", text);
  node.dataset.query = query;
  return node;
}

// Appends items to the container a batch at a time, with a button for the next batch.
function listInBatches(container, items, build, buttonHolder = container) {
  let shown = 0;
  const more = element("button", "link more");
  const showBatch = (count) => {
    more.remove();
    container.append(...items.slice(shown, (shown += count)).map(build));
    more.textContent = `… and ${number(items.length - shown)} more`;
    if (shown < items.length) buttonHolder.append(more);
  };
  more.addEventListener("click", () => showBatch(20 * MOST_ROWS));
  showBatch(MOST_ROWS);
}

function panel(title, items, cellsOf, ...intro) {
  const table = element("table");
  const section = element("section", "", element("h2", "", title), ...intro, table);
  listInBatches(table, items, (item) => element("tr", "", ...cellsOf(item).map((cell) => element("td", "", cell))), section);
  return items.length || intro.length ? section : null;
}

function fillHeader(model) {
  const { name, standing, cost, hops, relaxed, notices } = model.data;
  byId("name").textContent = name;
  byId("standing").textContent = standing;
  const slots = [...new Set(model.slotOfSeat)];
  const hostOrder = hops.reduce((sum, axis) => sum + axis.host_order_cost, 0);
  const figures = [
    ["Ranks", model.seatCount],
    ["GPUs", slots.filter((slot) => model.slot(slot).physical !== null).length],
    ["Hosts", new Set(slots.map((slot) => model.hostOfSlot[slot])).size],
    ["Cost", cost],
    ...(hops.length ? [["In host order", hostOrder]] : []),
  ];
  byId("figures").append(...figures.map(([label, value]) => element("div", "", element("dt", "", label), element("dd", "", number(value)))));

  const caveats = [
    ...relaxed.map(({ job, rule, asked, got, why }) => ["Relaxed", `${job ?? "the request"}, ${rule}: asked for ${asked}, got ${got}: ${why}`]),
    ...notices.map((notice) => ["Note", notice]),
  ];
  listInBatches(byId("caveats"), caveats, ([kind, text]) => element("li", kind.toLowerCase(), element("b", "", kind), " ", text));
}

function hopsPanel({ data, jobs }) {
  const tiers = ["NVLink", "host", ...[...data.levels].reverse(), "cluster"];
  const countsOf = (axis) => [axis.nvlink, axis.host, ...[...data.levels].reverse().map((level) => axis.levels[level]), axis.cluster];
  const colours = tiers.map((_, i) =>
    i < 2 ? [PALETTE[2], PALETTE[5]][i] : i === tiers.length - 1 ? PALETTE[4] : [PALETTE[0], PALETTE[1], PALETTE[3]][(i - 2) % 3]);
  const describe = (axis) => {
    const parts = countsOf(axis).map((count, i) => ({ count, tier: tiers[i], colour: colours[i] })).filter(({ count }) => count);
    const bar = element("div", "bar", ...parts.map(({ count, colour }) => {
      const part = swatch(colour);
      part.style.flexGrow = count;
      return part;
    }));
    return element("div", "", bar, element("small", "muted", parts.map(({ count, tier }) => `${number(count)}\u00a0${tier}`).join(", ")));
  };
  const section = panel("Hops and cost by axis", data.hops, (axis) => [
    element("span", "", jobs.length > 1 && element("small", "muted", axis.job, element("br")), element("b", "", axis.axis), ` ${number(axis.size)}`),
    describe(axis),
    element("span", "", number(axis.cost), element("br"), element("small", "muted", `host order ${number(axis.host_order_cost)}`)),
  ]);
  section?.classList.add("hops");
  return section;
}

function testText({ test, result, value, unit, detail }) {
  return `${test} ${result}${value === null ? "" : `, ${Number(value.toPrecision(4))} ${unit}`}${detail ? ` (${detail})` : ""}`;
}

function checksPanel(model) {
  const planned = new Set(model.slotOfSeat);
  const totals = { passed: 0, failed: 0, unchecked: 0 };
  for (const slot of planned) {
    const result = model.checks.get(slot)?.result;
    totals[result in totals ? result : "unchecked"]++;
  }
  const summary = Object.entries(totals).filter(([, count]) => count).map(([result, count]) => `${number(count)} ${result}`);
  const describe = (check) => [
    check.result === "passed" ? "slow" : check.result,
    planned.has(model.findSlot(check)) ? "" : ", replaced",
    ": ",
    [check.reason, ...check.tests.filter((test) => test.result === "slow").map(testText)].filter(Boolean).join("; "),
  ].join("");
  return panel("Checks", model.data.checks.filter(isTroubled), (check) => [link(deviceText(check)), describe(check)], element("p", "", summary.join(", ")));
}

function movesPanel({ data }) {
  const describe = ({ job, replica, rank, from, to }) => [
    link(`${job}${replica ? ` replica ${replica}` : ""} rank ${rank}`, `${job} replica ${replica} rank ${rank}`),
    `${from ? deviceText(from) : "new"} → ${to ? deviceText(to) : "gone"}`,
  ];
  const none = data.moves.length ? [] : [element("p", "", "No rank moved.")];
  return data.replaces && panel(`Moves from placement ${data.replaces}`, data.moves, describe, ...none);
}

function othersPanel(model) {
  const gpus = new Map();
  for (const [, physical, count, block, holder] of model.data.others) {
    const name = block ? STATES[HELD + block] : `placement ${holder}`;
    gpus.set(name, (gpus.get(name) ?? 0) + (physical === NONE ? 0 : count));
  }
  const rows = [...gpus].sort(([a, aCount], [b, bCount]) => (b === "drained") - (a === "drained") || bCount - aCount);
  return panel("Other holds and drains", rows, ([name, count]) => [link(name), count ? counted(count, "GPU") : "no GPUs"]);
}

function jobsPanel(model) {
  return panel("Jobs", model.jobs, (job) => [
    link(job.name, `job ${job.name}`),
    `${job.replicas > 1 ? `${number(job.replicas)} × ` : ""}${counted(job.ranks, "rank")} on ${model.extent(model.slotsOf(job))}`,
  ]);
}

function tensorsPanel({ data }) {
  const size = (bytes) => {
    const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
    return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  };
  return panel("Tensor shards", data.tensors, (tensor) => [`${tensor.job} ${tensor.name}`, `${tensor.shard_shape.join(" × ")}, ${size(tensor.bytes)}`]);
}

function fillPanels(model) {
  const panels = [hopsPanel, movesPanel, checksPanel, jobsPanel, othersPanel, tensorsPanel];
  byId("panels").append(...panels.map((build) => build(model)).filter(Boolean));
}

// Lines about the device itself, whoever is on it.
function describeSlot(model, slot) {
  const { host, physical, model: gpuModel, uuid } = model.slot(slot);
  const place = [host.domain.path, `${host.name} ${physical === null ? "CPU" : `GPU ${physical}`}`, gpuModel];
  const check = model.checks.get(slot);
  const share = model.shares[slot] && model.shares[slot] < 1000 ? `${model.shares[slot] / 1000} of it is ` : "";
  const state = model.states[slot];
  return [
    element("p", "place", place.filter(Boolean).join(" · ")),
    uuid && element("p", "muted", element("code", "", uuid)),
    model.holders[slot] > 0 && element("p", "", `${share}held by placement ${model.holders[slot]}`),
    state > HELD && element("p", "", state === BUSY ? "in use by another process" : "drained"),
    check && element("p", isTroubled(check) ? "bad" : "", `check: ${check.result}${check.reason ? `, ${check.reason}` : ""}`),
    check && element("p", "muted", element("small", "", check.tests.map(testText).join("; "))),
  ];
}

function seatTitle(model, seat) {
  const { job, replica, rank } = model.seat(seat);
  return `${job.name}${job.replicas > 1 ? ` replica ${replica}` : ""} rank ${rank}`;
}

function describeSeat(model, seat, groups) {
  const { job, replica, task } = model.seat(seat);
  const slot = model.slotOfSeat[seat];
  const type = model.slot(slot).physical === null ? "CPU" : "GPU";
  const sharers = [...model.seatsIn(slot)].filter((other) => other !== seat);
  const shared = element("p", "sharers", "Also here: ");
  listInBatches(shared, sharers, (other) => link(seatTitle(model, other)));
  const groupRow = ({ axis, coordinate, slots, colour }) =>
    element("tr", "", element("td", "", swatch(colour), element("b", "", axis.name), ` ${coordinate}`),
      element("td", "", `${counted(axis.size, "rank")} on ${model.extent(slots)}`));
  return [
    element("h2", "", seatTitle(model, seat)),
    element("p", "muted", element("code", "", `/job:${job.name}/replica:${replica}/task:${task}/device:${type}:${model.logicalOfSeat[seat]}`)),
    ...describeSlot(model, slot),
    element("table", "groups", ...groups.map(groupRow)),
    sharers.length > 0 && shared,
  ];
}

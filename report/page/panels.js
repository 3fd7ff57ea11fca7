// The text around the map.

const deviceText = (device) =>
  `${device.host}${device.physical === null ? "" : `:${device.physical}`}`;

// A device's reason has its failures, and a host has no reason.
function isRemarkable(check, test) {
  return ["slow", "warning", check.result === "host" && "failed"].includes(test.result);
}

function isTroubled(check) {
  return (
    Boolean(check) &&
    (["failed", "busy"].includes(check.result) ||
      check.tests.some((test) => isRemarkable(check, test)))
  );
}

function panel(title, items, cellsOf, ...intro) {
  const table = element("table");
  const section = element("section", element("h2", title), ...intro, table);
  listInBatches(
    table,
    items,
    (item) => element("tr", ...cellsOf(item).map((cell) => element("td", cell))),
    section,
  );
  return items.length || intro.length ? section : null;
}

// Lays out a panel whose rows have bars, and says what their colours mean.
function withBars(section, ...keys) {
  section?.classList.add("hops");
  section?.firstChild.after(legend(...keys));
  return section;
}

function fillHeader(model) {
  const { name, state, cost, hops, relaxed, notices, remarks, texts } = model.data;
  byId("name").textContent = name;
  byId("state").textContent = state;
  const slots = [...new Set(model.slotOfAssignment)];
  const hostOrder = hops.reduce((sum, axis) => sum + axis.host_order_cost, 0);
  const inHostOrder = `In ${model.data.host_order_name}`;
  const times = texts && [
    ["Communication a step", texts.time],
    [inHostOrder, texts.host_order],
    ["Floor", texts.floor],
  ];
  const costs = [["Cost", cost], ...(hops.length ? [[inHostOrder, hostOrder]] : [])];
  const figures = [
    ...(times ?? []),
    ["Ranks", model.assignmentCount],
    ["GPUs", slots.filter((slot) => model.slot(slot).physical !== null).length],
    ["Hosts", new Set(slots.map((slot) => model.hostOfSlot[slot])).size],
    ...(times ? [] : costs),
  ];
  byId("figures").append(
    ...figures.map(([label, value]) =>
      element("div", element("dt", label), element("dd", number(value))),
    ),
  );

  const caveats = [
    ...relaxed.map(({ job, asked, got, why }) => [
      "Relaxed",
      `${job} asked for “${asked}” and got ${got}; ${why}`,
    ]),
    ...notices.map((notice) => ["Note", notice]),
    ...remarks,
  ];
  listInBatches(byId("caveats"), caveats, ([kind, text]) =>
    element(`li.${kind.toLowerCase()}`, element("b", kind), " ", text),
  );
}

function hopsPanel({ data, jobs }) {
  const levels = [...data.levels].reverse();
  const tiers = ["on NVLink", ...["host", ...levels, "cluster"].map((name) => `in ${name}`)];
  const countsOf = (axis) => [
    axis.nvlink,
    axis.host,
    ...levels.map((level) => axis.levels[level]),
    axis.cluster,
  ];
  const nearToFar = [2, 5, 0, 1, 4, 3, 6, 7].map((i) => PALETTE[i]);
  const colourOf = (tier) => nearToFar[tier % nearToFar.length];
  const describe = (axis) => {
    const parts = countsOf(axis)
      .map((count, i) => ({ count, tier: tiers[i], colour: colourOf(i) }))
      .filter(({ count }) => count);
    const bar = element(
      "div.bar",
      ...parts.map(({ count, colour }) => {
        const part = swatch(colour);
        part.style.flexGrow = count;
        return part;
      }),
    );
    return element(
      "div",
      bar,
      aside(
        parts
          .map(({ count, tier }) => `${number(count)} ${tier}`.replaceAll(" ", "\u00a0"))
          .join(", "),
      ),
    );
  };
  const section = panel("Hops and cost by axis", data.hops, (axis) => [
    axisLabel(axis, jobs),
    describe(axis),
    element(
      "span",
      number(axis.cost),
      element("br"),
      aside(`${data.host_order_name} ${number(axis.host_order_cost)}`),
    ),
  ]);
  const isUsed = (i) => data.hops.some((axis) => countsOf(axis)[i]);
  const keys = tiers.map((tier, i) => isUsed(i) && key(colourOf(i), tier));
  return withBars(section, element("span", "Pairs of ranks that talk:"), ...keys);
}

function evidence({ value, unit, detail }) {
  const rounded = value >= 1000 ? Math.round(value) : Number(value?.toPrecision(4));
  return [value !== null && `${number(rounded)} ${unit}`, detail].filter(Boolean).join(", ");
}

function checksPanel(model) {
  const planned = new Set(model.slotOfAssignment);
  const totals = { passed: 0, failed: 0, unchecked: 0 };
  for (const slot of planned) {
    const result = model.checks.get(slot)?.result;
    totals[result in totals ? result : "unchecked"]++;
  }
  const summary = Object.entries(totals)
    .filter(([, count]) => count)
    .map(([result, count]) => `${number(count)} ${result}`);
  const describe = (check) =>
    [
      ["passed", "host"].includes(check.result)
        ? check.tests.find((test) => isRemarkable(check, test)).result
        : check.result,
      check.result === "host" || planned.has(model.findSlot(check)) ? "" : ", replaced",
      ": ",
      [
        check.reason,
        ...check.tests
          .filter((test) => isRemarkable(check, test))
          .map((test) => `${test.test} ${evidence(test)}`),
      ]
        .filter(Boolean)
        .join("; "),
    ].join("");
  return panel(
    "Checks",
    model.data.checks.filter(isTroubled),
    (check) => [link(check.result === "host" ? check.host : deviceText(check)), describe(check)],
    element("p", summary.join(", ")),
  );
}

function movesPanel({ data }) {
  const describe = ({ job, replica, rank, from, to }) => [
    link(
      `${job}${replica ? ` replica ${replica}` : ""} rank ${rank}`,
      `${job} replica ${replica} rank ${rank}`,
    ),
    `${from ? deviceText(from) : "new"} → ${to ? deviceText(to) : "gone"}`,
  ];
  const none = data.moves.length ? [] : [element("p", "No rank moved.")];
  return (
    data.replaces && panel(`Moves from placement ${data.replaces}`, data.moves, describe, ...none)
  );
}

function othersPanel(model) {
  const gpus = new Map();
  for (const [, physical, count, block, holder] of model.data.others) {
    const name = block ? STATES[HELD + block] : model.holderText(holder);
    gpus.set(name, (gpus.get(name) ?? 0) + (physical === NONE ? 0 : count));
  }
  const rows = [...gpus].sort(
    ([a, aCount], [b, bCount]) => (b === "drained") - (a === "drained") || bCount - aCount,
  );
  return panel("Other holds and drains", rows, ([name, count]) => [
    link(name),
    count ? counted(count, "GPU") : "no GPUs",
  ]);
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
  return panel("Tensor shards", data.tensors, (tensor) => [
    `${tensor.job} ${tensor.name}`,
    `${tensor.shard_shape.join(" × ")}, ${size(tensor.bytes)}`,
  ]);
}

function fillPanels(model) {
  const panels = [
    timePanel,
    uplinksPanel,
    hopsPanel,
    movesPanel,
    checksPanel,
    jobsPanel,
    othersPanel,
    tensorsPanel,
  ];
  byId("panels").append(...panels.map((build) => build(model)).filter(Boolean));
}

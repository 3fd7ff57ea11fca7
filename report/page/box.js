// A host of a small cluster, in full: a row for each GPU, with its NVLinks drawn in the margin.

const BOX_ROW = 38; // pixels; page.css has the same height
const BOX_MARGIN = 56;
const WHOLE_GPU = 1000;

const percent = (share) => `${share / 10}%`;

// "0-2, 5".
function rangesOf(numbers) {
  const starts = numbers.filter((value, i) => numbers[i - 1] !== value - 1);
  const ends = numbers.filter((value, i) => numbers[i + 1] !== value + 1);
  return starts.map((start, i) => (start === ends[i] ? start : `${start}-${ends[i]}`)).join(", ");
}

// "NVIDIA GeForce RTX 4090" is "RTX 4090", and an instance is known by its profile.
const shortModel = (model) => model?.replace(/^.* (?=MIG )|^(NVIDIA |GeForce |Tesla |Quadro )+/, "");

function nvlinkPeers(host, physical) {
  return host.nvlinks.flatMap(([a, b]) => (a === physical ? [b] : b === physical ? [a] : []));
}

// GPUs that are all joined alike share one line, as they share a switch. Other pairs get an arc.
function drawNvlinks(host) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const y = (physical) => (physical + 0.5) * BOX_ROW;
  const mostLanes = host.nvlinks.reduce((most, [, , lanes]) => Math.max(most, lanes), 0);
  const draw = (path, lanes) => {
    const line = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    line.setAttribute("d", path);
    line.setAttribute("stroke-width", lanes === mostLanes ? 3 : 1.2);
  };
  const linksOfIsland = new Map();
  for (const link of host.nvlinks) {
    const island = host.gpus[link[0]].island;
    (linksOfIsland.get(island) ?? linksOfIsland.set(island, []).get(island)).push(link);
  }
  const lastRows = []; // of the islands so far
  linksOfIsland.forEach((links) => {
    const members = [...new Set(links.flatMap(([a, b]) => [a, b]))];
    const lanes = links[0][2];
    const isSwitched =
      links.length === (members.length * (members.length - 1)) / 2 &&
      links.every((link) => link[2] === lanes);
    const crossed = lastRows.filter((last) => last > members[0]).length;
    lastRows.push(members.at(-1));
    const x = BOX_MARGIN - 14 - 9 * (crossed % 5);
    const stubs = members.map((member) => `M${x} ${y(member)}H${BOX_MARGIN}`).join("");
    if (isSwitched) return draw(`M${x} ${y(members[0])}V${y(members.at(-1))}${stubs}`, lanes);
    for (const [a, b, lanesOfPair] of links) {
      const far = BOX_MARGIN - Math.min(18 * (b - a), 70);
      const arc = `M${BOX_MARGIN} ${y(a)}C${far} ${y(a)} ${far} ${y(b)} ${BOX_MARGIN} ${y(b)}`;
      draw(arc, lanesOfPair);
    }
  });
  svg.setAttribute("width", BOX_MARGIN);
  svg.setAttribute("height", host.gpus.length * BOX_ROW);
  return svg;
}

// Who has a part of the device: { text, share } and an `assignment` or a `state`.
function usersOf(model, slot) {
  const users = Array.from(model.assignmentsIn(slot), (assignment) => ({
    assignment,
    text: assignmentTitle(model, assignment),
    share: model.assignment(assignment).job.share,
  }));
  const state = model.states[slot];
  const held = model.shares[slot];
  if (held) users.push({ state: HELD, text: model.holderText(model.holders[slot]), share: held });
  const left = users.reduce((rest, { share }) => rest - share, WHOLE_GPU);
  const rest = state === HELD ? FREE : state;
  if (left > 0 || rest > HELD)
    users.push({ state: rest, text: STATES[rest], share: Math.max(left, 0) });
  return users;
}

// Several ranks of one job are named together, so that the line has room for the rest.
function namedUsers(model, users) {
  const groups = new Map();
  for (const user of users) {
    const id = model.jobs[model.jobOfAssignment[user.assignment]] ?? user;
    (groups.get(id) ?? groups.set(id, []).get(id)).push(user);
  }
  return Array.from(groups, ([{ name }, { 0: first, length }]) =>
    length > 1
      ? { ...first, text: `${name}, ${length} ranks`, share: first.share * length }
      : first,
  );
}

// `mark` gets each node that shows a rank's colour.
function buildBoxRow(model, slot, mark) {
  const { host, physical, gpu } = model.slot(slot);
  const users = gpu?.partitioned
    ? [{ state: HIDDEN, text: "split into MIG instances", share: WHOLE_GPU }]
    : usersOf(model, slot).filter((user) => gpu || user.assignment !== undefined);
  const coloured = ({ assignment, state }) =>
    assignment === undefined ? swatch(STATE_COLOURS[state]) : mark(element("i.swatch"), assignment);
  const part = (user) => {
    const node = coloured(user);
    node.style.flexGrow = user.share;
    return node;
  };
  const share = (user) =>
    gpu && user.share > 0 && user.share < WHOLE_GPU && muted(` ${percent(user.share)}`);
  const peers = gpu ? nvlinkPeers(host, physical) : [];
  const facts = [
    gpu?.memory,
    gpu?.mig_parent >= 0 && `part of GPU ${gpu.mig_parent}`,
    peers.length && `NVLink to ${rangesOf(peers)}`,
  ];
  const name = (user) => element("span", coloured(user), user.text, share(user));
  const names = element("span.users", ...namedUsers(model, users).map(name));
  const bar = gpu && element("span.bar", ...users.filter((user) => user.share).map(part));
  const said = aside(facts.filter(Boolean).join(" · "));
  const what = element("span.facts", element("span", shortModel(gpu?.model)), said);
  // Both are cut short on a narrow screen.
  what.title = [gpu?.model, said.textContent].filter(Boolean).join("\n");
  names.title = Array.from(names.children, (node) => node.textContent).join("\n");
  const row = element(
    "div.gpu",
    element("b.index", gpu ? `GPU ${physical}` : "CPU"),
    what,
    element("span.use", bar, names),
  );
  row.classList.toggle("troubled", isTroubled(model.checks.get(slot)));
  row.dataset.slot = slot;
  return row;
}

function buildBox(host, rows) {
  return element(
    "div.box",
    element("h3", host.name),
    element("div.board", drawNvlinks(host), element("div", ...rows)),
  );
}

function boxLegend({ hosts }) {
  const lanes = new Set(hosts.flatMap((host) => host.nvlinks.map((link) => link[2])));
  return [
    lanes.size > 0 && element("span", element("i.nvlink"), "NVLink"),
    lanes.size > 1 && element("span", element("i.nvlink.thin"), "fewer lanes than the host's best"),
    element("span", "A bar is one GPU, divided by share."),
  ];
}

// The cluster as nested sections that end in tiles of hosts. A folded tile is a canvas with a pixel
// for each device, and an unfolded one has an element for each. Only tiles in sight are painted, and
// a section is built when it is first opened, so the work does not grow with the cluster.

const MOST_CHILDREN = 64; // of a section or a tile; more are split into runs
const RUN_LENGTH = 32;
const MOST_SLOTS_UNFOLDED = 1200;
const MOST_TILES_AT_FIRST = 600;
const MOST_BANDS = 4; // of colour, on a device that ranks share
const SIZES = Object.entries({ tiny: 150, small: 10000, large: 40000, huge: Infinity });

function runsOf(items) {
  const starts = Array.from(
    { length: Math.ceil(items.length / RUN_LENGTH) },
    (_, i) => i * RUN_LENGTH,
  );
  return starts.map((start) => items.slice(start, start + RUN_LENGTH));
}

function bandsOf(colours) {
  if (colours.length < 2) return "";
  const edge = (i) => `${(100 * i) / colours.length}%`;
  const stops = colours.map((colour, i) => `${cssColour(colour)} ${edge(i)} ${edge(i + 1)}`);
  return `linear-gradient(to right, ${stops.join(", ")})`;
}

class ClusterMap {
  constructor(model, container) {
    this.model = model;
    this.coloursOfSlot = () => [];
    this.colourOfAssignment = () => NEUTRAL_COLOUR;
    this.lit = null; // for each slot, 1 + its index in litColours
    this.tileOfHost = new Map();
    this.tileOfElement = new WeakMap();
    this.tilesInSight = new Set();
    this.tilesBuilt = 0;
    this.unfolded = model.slotCount <= MOST_SLOTS_UNFOLDED;
    this.observer = new IntersectionObserver((entries) => this.noteSight(entries), {
      rootMargin: "200px",
    });
    container.classList.add(SIZES.find(([, mostSlots]) => model.slotCount <= mostSlots)[0]);
    container.append(this.build(this.nodeOf(model.domains[0])));
  }

  // A node has `children`, or is a tile and has `hosts`.
  nodeOf(domain) {
    const { name: label, uplink } = domain;
    const tile = (hosts, name) => {
      const node = { label: name, level: domain.level, hosts };
      for (const host of hosts) this.tileOfHost.set(host, node);
      return node;
    };
    const section = (children, name, level) => {
      const node = { label: name, level, children };
      for (const child of children) child.parent = node;
      return node;
    };
    if (!domain.children.length && domain.hosts.length <= MOST_CHILDREN)
      return Object.assign(tile(domain.hosts, label), { uplink });
    let children = domain.children.length
      ? domain.children.map((child) => this.nodeOf(child))
      : runsOf(domain.hosts).map((hosts) =>
          Object.assign(tile(hosts, hosts[0].name), { level: "from" }),
        );
    while (children.length > MOST_CHILDREN)
      children = runsOf(children).map((run) => section(run, run[0].label, "from"));
    return Object.assign(section(children, label, domain.level), { uplink });
  }

  build(node) {
    if (node.hosts) return this.buildTile(node);
    const content = element(node.children[0].hosts ? "div.tiles" : "div");
    content.classList.toggle("of-folded", !this.unfolded);
    node.fill = () =>
      content.firstChild || content.append(...node.children.map((child) => this.build(child)));
    if (!node.parent) {
      node.fill();
      return content;
    }
    const { planned, all } = this.occupancy(node);
    const note = planned
      ? `${planned.toLocaleString("en")} of ${counted(all, "GPU")}`
      : all
        ? counted(all, "GPU")
        : "";
    const summary = element(
      "summary",
      muted(node.level, " "),
      node.label,
      element("span.muted.note", note),
      node.uplink && uplinkLine(node.uplink),
    );
    node.element = element("details", summary, content);
    node.element.addEventListener("toggle", node.fill);
    if (this.tilesBuilt < MOST_TILES_AT_FIRST) this.open(node);
    return node.element;
  }

  open(node) {
    if (node.parent) node.element.open = true;
    node.fill();
  }

  occupancy(node) {
    const total = { planned: 0, all: 0 };
    for (const { planned, all } of node.children?.map((child) => this.occupancy(child)) ?? []) {
      total.planned += planned;
      total.all += all;
    }
    for (const { cpuSlot, gpus } of node.hosts ?? []) {
      for (let i = 1; i <= gpus.length; i++)
        total.planned += this.model.firstAssignmentOfSlot[cpuSlot + i] !== NONE;
      total.all += gpus.length;
    }
    return total;
  }

  // Its GPUs, then its CPU if that has ranks or is all there is.
  slotsShown(host) {
    const slots = host.gpus.map((_, i) => host.cpuSlot + 1 + i);
    return slots.length && this.model.firstAssignmentOfSlot[host.cpuSlot] === NONE
      ? slots
      : [...slots, host.cpuSlot];
  }

  buildTile(tile) {
    this.tilesBuilt++;
    tile.rows = tile.hosts.map((host) => this.slotsShown(host));
    tile.cells = new Map();
    tile.marks = new Map(); // in a box, the assignment whose colour each node shows
    tile.element = this.unfolded ? this.buildUnfolded(tile) : this.buildFolded(tile);
    this.tileOfElement.set(tile.element, tile);
    this.observer.observe(tile.element);
    return tile.element;
  }

  buildFolded(tile) {
    tile.canvas = element("canvas");
    tile.canvas.width = Math.max(...tile.rows.map((row) => row.length));
    tile.canvas.height = tile.rows.length;
    tile.frame = element("div.frame", tile.canvas);
    tile.frame.style.setProperty("--columns", tile.canvas.width);
    tile.frame.style.setProperty("--rows", tile.canvas.height);
    const button = element("button", element("bdi", tile.label));
    button.title = `Unfold ${tile.level ?? ""} ${tile.label}`;
    button.addEventListener("click", () => this.unfold(tile === this.shown?.tile ? null : tile));
    return element("div.tile.folded", button, tile.frame, tile.uplink && uplinkBar(tile.uplink));
  }

  buildUnfolded(tile) {
    const uplink = tile.uplink && uplinkLine(tile.uplink);
    const heading = tile.label && element("h3", muted(tile.level, " "), tile.label, uplink);
    const hosts = this.model.hasBoxes ? this.buildBoxes(tile) : this.buildHosts(tile);
    return element("div.tile.unfolded", heading, hosts);
  }

  buildBoxes(tile) {
    const mark = (node, assignment) => tile.marks.set(node, assignment) && node;
    const buildRow = (slot) => tile.cells.set(slot, buildBoxRow(this.model, slot, mark)).get(slot);
    const boxes = tile.hosts.map((host, i) => buildBox(host, tile.rows[i].map(buildRow)));
    return element("div", ...boxes);
  }

  // Shows one folded tile in full, under its neighbours; null shows none.
  unfold(tile) {
    if (this.unfolded || tile === this.shown?.tile) return;
    this.shown?.element.remove();
    this.shown?.tile.cells.clear();
    this.shown?.tile.element.classList.remove("shown");
    this.shown = tile && { tile, element: this.buildUnfolded(tile) };
    if (!tile) return;
    tile.element.classList.add("shown");
    tile.element.parentElement.append(this.shown.element);
    this.paintTile(tile);
    this.shown.element.scrollIntoView({ block: "nearest" });
  }

  buildHosts(tile) {
    const { model } = this;
    const buildCell = (slot, host) => {
      const assignment = model.firstAssignmentOfSlot[slot];
      const text =
        assignment === NONE
          ? ""
          : `${model.assignment(assignment).rank}${model.nextAssignmentInSlot[assignment] === NONE ? "" : "+"}`;
      const state = assignment === NONE ? STATES[model.states[slot]] : "planned";
      const cell = element(`span.device.${state}`, text);
      cell.classList.toggle("cpu", slot === host.cpuSlot);
      cell.classList.toggle("troubled", isTroubled(model.checks.get(slot)));
      cell.dataset.slot = slot;
      tile.cells.set(slot, cell);
      return cell;
    };
    const buildHost = (host, row) =>
      element(
        "div.host",
        element("span.name", host.name),
        element("span.devices", ...tile.rows[row].map((slot) => buildCell(slot, host))),
      );
    const hosts = element("div.hosts", ...tile.hosts.map(buildHost));
    hosts.style.setProperty(
      "--name",
      Math.min(24, Math.max(...tile.hosts.map((host) => host.name.length))),
    );
    hosts.style.setProperty(
      "--digits",
      Math.max(3, ...Array.from(tile.cells.values(), (cell) => cell.textContent.length)),
    );
    return hosts;
  }

  noteSight(entries) {
    for (const { target, isIntersecting } of entries) {
      const tile = this.tileOfElement.get(target);
      this.tilesInSight[isIntersecting ? "add" : "delete"](tile);
      if (isIntersecting) this.paintTile(tile);
    }
  }

  colourAt(slot) {
    if (this.lit?.[slot]) return this.litColours[this.lit[slot] - 1];
    const colour = this.coloursOfSlot(slot, 1)[0] ?? STATE_COLOURS[this.model.states[slot]];
    if (!this.lit) return colour;
    return this.model.firstAssignmentOfSlot[slot] === NONE
      ? [...colour.slice(0, 3), colour[3] * 0.4]
      : [128, 138, 155, 72];
  }

  paintTile(tile) {
    for (const [node, assignment] of tile.marks)
      node.style.backgroundColor = cssColour(this.colourOfAssignment(assignment));
    for (const [slot, cell] of tile.cells) {
      cell.classList.toggle("lit", Boolean(this.lit?.[slot]));
      cell.classList.toggle("pointed", slot === this.pointed);
      if (this.model.hasBoxes) {
        cell.style.borderLeftColor = this.lit?.[slot] ? cssColour(this.colourAt(slot)) : "";
        continue;
      }
      cell.style.backgroundColor = cssColour(this.colourAt(slot));
      cell.style.backgroundImage = this.lit ? "" : bandsOf(this.coloursOfSlot(slot, MOST_BANDS));
    }
    if (!tile.canvas) return;
    const image = new ImageData(tile.canvas.width, tile.canvas.height);
    tile.frame.classList.remove("pointed");
    tile.rows.forEach((slots, y) => {
      slots.forEach((slot, x) => image.data.set(this.colourAt(slot), 4 * (y * image.width + x)));
      if (!slots.includes(this.pointed)) return;
      tile.frame.classList.add("pointed");
      tile.frame.style.setProperty("--x", slots.indexOf(this.pointed));
      tile.frame.style.setProperty("--y", y);
    });
    tile.canvas.getContext("2d").putImageData(image, 0, 0);
  }

  paint() {
    for (const tile of [...this.tilesInSight, this.shown?.tile]) if (tile) this.paintTile(tile);
  }

  // Dims all but these groups of { slots, colour }; with none, dims nothing.
  light(groups, pointed = NONE) {
    this.lit = groups.length ? new Uint8Array(this.model.slotCount) : null;
    this.litColours = groups.map((group) => group.colour);
    this.pointed = pointed;
    document.body.classList.toggle("lighting", groups.length > 0);
    groups.forEach(({ slots }, index) => slots.forEach((slot) => (this.lit[slot] = index + 1)));
    this.paint();
  }

  reveal(slot, unfold) {
    const tile = this.tileOfHost.get(this.model.slot(slot).host);
    const ancestors = (node) => (node ? [...ancestors(node.parent), node] : []);
    ancestors(tile.parent).forEach((node) => this.open(node));
    this.unfold(unfold ? tile : null);
    (tile.cells.get(slot) ?? tile.element).scrollIntoView({ block: "nearest" });
  }

  slotAt({ target, offsetX, offsetY }) {
    const cell = target.closest("[data-slot]");
    if (cell) return Number(cell.dataset.slot);
    if (target.tagName !== "CANVAS") return NONE;
    const { rows } = this.tileOfElement.get(target.closest(".tile"));
    const row = rows[Math.floor((offsetY / target.clientHeight) * target.height)];
    return row?.[Math.floor((offsetX / target.clientWidth) * target.width)] ?? NONE;
  }
}

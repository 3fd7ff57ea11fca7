// Joins the controls to the map. The search and the colouring are kept in the address, so that a
// view can be passed on.

const model = new Model(JSON.parse(byId("data").textContent));
const map = new ClusterMap(model, byId("map"));

// Each way to colour has `count` values, and gives an assignment's, or NONE.
function colourings() {
  const all = new Map([
    [
      "job",
      {
        count: model.jobs.length,
        of: (assignment) => model.jobOfAssignment[assignment],
        name: (i) => model.jobs[i].name,
      },
    ],
  ]);
  const mostReplicas = model.jobs.reduce((most, job) => Math.max(most, job.replicas), 0);
  if (mostReplicas > 1)
    all.set("replica", {
      count: mostReplicas,
      of: (assignment) => model.assignment(assignment).replica,
      name: (i) => `replica ${i}`,
    });
  for (const { name, size } of model.jobs
    .flatMap((job) => job.axes)
    .filter((axis) => axis.size > 1)) {
    const of = (assignment) => {
      const { job, rank } = model.assignment(assignment);
      return job.axes.find((axis) => axis.name === name)?.coordinate(rank) ?? NONE;
    };
    const count = Math.max(size, all.get(`axis ${name}`)?.count ?? 0);
    all.set(`axis ${name}`, { count, of, name: (i) => `${name} ${i}` });
  }
  return all;
}

function colourBy({ count, of, name }) {
  map.coloursOfSlot = (slot, most) => {
    const values = [];
    for (const assignment of model.assignmentsIn(slot)) {
      const value = of(assignment);
      if (value !== NONE && !values.includes(value) && values.push(value) === most) break;
    }
    if (values.length) return values.map((value) => seriesColour(value, count));
    return model.firstAssignmentOfSlot[slot] === NONE ? [] : [NEUTRAL_COLOUR];
  };
  map.colourOfAssignment = (assignment) =>
    of(assignment) === NONE ? NEUTRAL_COLOUR : seriesColour(of(assignment), count);
  map.paint();

  const steps = Array.from({ length: Math.min(count, 16) }, (_, i) => i);
  const ramp = () =>
    steps.map((i) =>
      swatch(seriesColour(Math.round((i * (count - 1)) / (steps.length - 1)), count)),
    );
  const series =
    count <= PALETTE.length
      ? steps.map((i) => key(seriesColour(i, count), name(i)))
      : [element("span", name(0), element("span.ramp", ...ramp()), name(count - 1))];
  const states = model.statesPresent().map((state) => key(STATE_COLOURS[state], STATES[state]));
  const isShared = model.nextAssignmentInSlot.some((assignment) => assignment !== NONE);
  const marks = model.hasBoxes
    ? boxLegend(model)
    : [
        map.unfolded && element("span", "Numbers are ranks; GPU 0 is on the left."),
        isShared && element("span", "+ shared by several ranks"),
      ];
  byId("legend").replaceChildren(...series, ...states, ...marks.filter(Boolean));
}

function showDetails(...lines) {
  byId("details").replaceChildren(...lines.filter(Boolean));
}

function showAssignment(assignment, alike) {
  const slot = model.slotOfAssignment[assignment];
  const groups = model
    .groupsOf(assignment)
    .map((group, i) => ({ ...group, colour: PALETTE[i % PALETTE.length] }));
  const largestFirst = [...groups].sort((a, b) => b.slots.length - a.slots.length);
  map.light([...largestFirst, { slots: [slot], colour: NEUTRAL_COLOUR }], slot);
  showDetails(
    ...describeAssignment(model, assignment, groups),
    alike > 0 &&
      element("p.muted", `${number(alike)} more match; add a job's name or “replica 1”.`),
  );
}

function showSlot(slot) {
  if (model.firstAssignmentOfSlot[slot] !== NONE)
    return showAssignment(model.firstAssignmentOfSlot[slot]);
  map.light([], slot);
  showDetails(
    element(
      "h2",
      model.states[slot] === HIDDEN
        ? "Not visible"
        : model.states[slot] === FREE
          ? "Free"
          : "Not in this plan",
    ),
    ...describeSlot(model, slot),
  );
}

let found = null; // what the search box holds; the page returns to it when the pointer leaves

function showFound() {
  const typed = byId("search").value.trim();
  if (found?.assignment !== undefined) return showAssignment(found.assignment, found.alike);
  map.light(found ? [{ slots: found.slots, colour: PALETTE[0] }] : []);
  if (found?.slots.length === 1)
    showDetails(element("h2", found.title), ...describeSlot(model, found.slots[0]));
  else if (found) showDetails(element("h2", found.title), element("p", model.extent(found.slots)));
  else
    showDetails(
      element("h2", typed ? `Nothing matches “${typed}”` : "Point at a rank to light its groups"),
      element(
        "p.muted",
        "Click to keep it lit. Search by rank, job, host, domain, UUID or coordinates.",
      ),
    );
}

function keepInAddress() {
  const state = new URLSearchParams({
    colour: byId("colouring").value,
    find: byId("search").value,
  });
  history.replaceState(null, "", `#${state}`);
}

function find(query, unfold = false) {
  byId("search").value = query;
  found = query.trim() ? search(model, query) : null;
  if (!found) map.unfold(null);
  else if (found.slots) map.reveal(found.slots[0], unfold || found.slots.length <= MOST_CHILDREN);
  else map.reveal(model.slotOfAssignment[found.assignment], unfold);
  showFound();
  keepInAddress();
}

function listen(ways) {
  let pointed = NONE;
  const point = (slot) => {
    if (slot === pointed) return;
    pointed = slot;
    if (slot === NONE) showFound();
    else showSlot(slot);
  };
  // The gaps between a host's devices keep the last one lit, so that the map does not flicker.
  byId("map").addEventListener(
    "pointermove",
    (event) => event.target.matches(".devices, .host, .hosts") || point(map.slotAt(event)),
  );
  byId("map").addEventListener("pointerleave", () => point(NONE));
  byId("map").addEventListener("click", (event) => {
    const slot = map.slotAt(event);
    if (slot === NONE) return;
    const { host, physical } = model.slot(slot);
    const assignment = model.firstAssignmentOfSlot[slot];
    const query =
      assignment === NONE
        ? deviceText({ host: host.name, physical })
        : assignmentTitle(model, assignment);
    find(query, true);
  });
  document.addEventListener(
    "click",
    ({ target }) => target.dataset.query && find(target.dataset.query),
  );
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") find("");
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").select();
  });
  byId("search").addEventListener("input", ({ target }) => find(target.value));
  byId("colouring").addEventListener("change", ({ target }) => {
    colourBy(ways.get(target.value));
    keepInAddress();
  });
}

function start() {
  const ways = colourings();
  const address = new URLSearchParams(location.hash.slice(1));
  const names = [...ways.keys()];
  const usual =
    model.jobs.length === 1 && (model.jobs[0].replicas > 1 || model.jobs[0].axes.length > 1)
      ? names[1]
      : null;
  const colouring = ways.has(address.get("colour")) ? address.get("colour") : (usual ?? "job");
  for (const name of names)
    byId("colouring").append(new Option(name, name, false, name === colouring));

  const axis = model.jobs[0].axes.find(({ size }) => size > 1);
  const examples = [
    `rank ${model.jobs[0].ranks - 1}`,
    model.hosts[0].name,
    axis && `${axis.name}=1`,
  ];
  byId("search").placeholder = `Search: ${examples.filter(Boolean).join(", ")}`;
  fillHeader(model);
  fillPanels(model);
  byId("page").hidden = false;
  colourBy(ways.get(colouring));
  listen(ways);
  find(address.get("find") ?? "");
}

start();

// What is said of the device or rank that is pointed at.

// Lines about the device itself, whoever is on it.
function describeSlot(model, slot, ...groups) {
  const { host, physical, gpu } = model.slot(slot);
  const place = [
    host.domain.path,
    `${host.name} ${physical === null ? "CPU" : `GPU ${physical}`}`,
    gpu?.model,
  ];
  const share =
    model.shares[slot] && model.shares[slot] < 1000 ? `${model.shares[slot] / 1000} of it is ` : "";
  const state = model.states[slot];
  const holder = model.holders[slot];
  return [
    element("p", place.filter(Boolean).join(" · ")),
    gpu?.uuid && element("p.muted", element("code", gpu.uuid)),
    holder !== 0 && element("p", `${share}held by ${model.holderText(holder)}`),
    state === QUEUED && element("p", "kept for a run that is waiting"),
    state === BUSY && element("p", "in use by another process"),
    state === DRAINED && element("p", "drained"),
    ...groups,
    ...describeCheck(model.checks.get(slot)),
  ];
}

function describeCheck(check) {
  if (!check) return [];
  const reason = check.reason ?? (isTroubled(check) ? "but see below" : "");
  const row = (test) =>
    element(
      test.result === "passed" ? "tr.muted" : "tr",
      element("td", test.test),
      element("td", [test.result, evidence(test)].filter(Boolean).join(": ")),
    );
  return [
    element(isTroubled(check) ? "p.bad" : "p", `check: ${check.result}${reason && `, ${reason}`}`),
    element("table.tests", ...check.tests.map(row)),
  ];
}

function assignmentTitle(model, assignment) {
  const { job, replica, rank } = model.assignment(assignment);
  return `${job.name}${job.replicas > 1 ? ` replica ${replica}` : ""} rank ${rank}`;
}

function describeAssignment(model, assignment, groups) {
  const { job, replica, task } = model.assignment(assignment);
  const slot = model.slotOfAssignment[assignment];
  const type = model.slot(slot).physical === null ? "CPU" : "GPU";
  const sharers = [...model.assignmentsIn(slot)].filter((other) => other !== assignment);
  const shared = element("p.sharers", "Also here: ");
  listInBatches(shared, sharers, (other) => link(assignmentTitle(model, other)));
  const groupRow = ({ axis, coordinate, slots, colour }) =>
    element(
      "tr",
      element("td", swatch(colour), element("b", axis.name), ` ${coordinate}`),
      element("td", `${counted(axis.size, "rank")} on ${model.extent(slots)}`),
    );
  return [
    element("h2", assignmentTitle(model, assignment)),
    element(
      "p.muted",
      element(
        "code",
        `/job:${job.name}/replica:${replica}/task:${task}/device:${type}:${model.logicalOfAssignment[assignment]}`,
      ),
    ),
    ...describeSlot(model, slot, element("table.groups", ...groups.map(groupRow))),
    sharers.length > 0 && shared,
  ];
}

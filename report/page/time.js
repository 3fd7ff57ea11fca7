// Seconds: the time of each axis, and the load on each uplink.

// A bar that is filled to a fraction. Its kind is "bottleneck", "other" or nothing.
function meter(fraction, kind) {
  const filled = element("i");
  filled.style.width = `${100 * fraction}%`;
  return element(kind ? `span.meter.${kind}` : "span.meter", filled);
}

const meterKey = (kind, text) => element("span", meter(1, kind), text);

function axisLabel(axis, jobs) {
  return element(
    "span",
    jobs.length > 1 && aside(axis.job, element("br")),
    element("b", axis.axis),
    ` ${number(axis.size)}`,
  );
}

const uplinkText = ({ axis, bytes, time, load }) =>
  `uplink ${Math.round(100 * load)}% busy on ${axis.axis}: ${bytes} in ${time}`;

function uplinkBar(uplink) {
  const bar = meter(uplink.load, uplink.isBottleneck && "bottleneck");
  bar.title = uplinkText(uplink);
  return bar;
}

const uplinkLine = (uplink) => element("span.muted.uplink", uplinkBar(uplink), uplinkText(uplink));

function timePanel({ data, jobs }) {
  if (!data.texts) return null;
  const longest = data.hops.reduce(
    (most, axis) => Math.max(most, axis.time, axis.host_order_time),
    Number.MIN_VALUE,
  );
  const rows = data.hops.map((axis, i) => [axis, data.texts.axes[i]]);
  const sending = rows.filter(([axis]) => axis.bytes);
  const section = panel("Time by axis", sending, ([axis, texts]) => [
    axisLabel(axis, jobs),
    element(
      "div",
      meter(axis.time / longest, data.levels.includes(axis.link) && "bottleneck"),
      meter(axis.host_order_time / longest, "other"),
      aside([texts.bytes, texts.link].filter(Boolean).join(", ")),
    ),
    element(
      "span",
      element("b", texts.time),
      aside(` floor ${texts.floor}`),
      element("br"),
      aside(`${data.host_order_name} ${texts.host_order}`),
    ),
  ]);
  return withBars(
    section,
    meterKey(null, "this plan"),
    meterKey("bottleneck", "set by an uplink"),
    meterKey("other", data.host_order_name),
  );
}

function uplinksPanel({ uplinks }) {
  const busiestFirst = [...uplinks].sort((a, b) => b.load - a.load || b.seconds - a.seconds);
  const section = panel("Uplinks, busiest first", busiestFirst, (uplink) => [
    link(uplink.domain.path),
    uplinkBar(uplink),
    element("span", aside(`${uplink.axis.axis} ${uplink.bytes} `), uplink.time),
  ]);
  return withBars(
    section,
    meterKey(null, "part of its axis's time spent sending"),
    meterKey("bottleneck", "sets that time"),
  );
}

// Elements and colours. Text goes into the page only as text nodes, never as markup.

// Colours are [red, green, blue, alpha], each to 255.
const PALETTE = [
  [59, 118, 224],
  [235, 139, 38],
  [26, 163, 132],
  [163, 94, 214],
  [219, 86, 150],
  [133, 163, 38],
  [38, 168, 207],
  [166, 116, 74],
].map((rgb) => [...rgb, 255]);
const STATE_COLOURS = [
  [128, 138, 155, 40],
  [128, 138, 155, 12],
  [112, 122, 140, 150],
  [130, 160, 200, 130],
  [190, 160, 90, 170],
  [224, 49, 49, 255],
];
const NEUTRAL_COLOUR = [84, 98, 124, 255];

const cssColour = ([red, green, blue, alpha]) =>
  `rgba(${red}, ${green}, ${blue}, ${(alpha / 255).toFixed(2)})`;

// A few values get colours of their own, and many a ramp.
function seriesColour(value, count) {
  if (count <= PALETTE.length) return PALETTE[value];
  const stops = [PALETTE[3], PALETTE[0], PALETTE[6], PALETTE[2], PALETTE[5], PALETTE[1]];
  const along = (value / (count - 1)) * (stops.length - 1);
  const stop = Math.min(Math.floor(along), stops.length - 2);
  const shade = value % 2 ? 0.82 : 1;
  const blend = (i) =>
    Math.round((stops[stop][i] + (stops[stop + 1][i] - stops[stop][i]) * (along - stop)) * shade);
  return [blend(0), blend(1), blend(2), 255];
}

const MOST_ROWS = 12;

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

// element("p.muted", "text", child). Children that are null, undefined or false are left out.
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.filter((child) => (child ?? false) !== false));
  return node;
}

const muted = (...children) => element("span.muted", ...children);
const aside = (...children) => element("small.muted", ...children);

function swatch(colour) {
  const node = element("i.swatch");
  node.style.backgroundColor = cssColour(colour);
  return node;
}

// An entry of a legend.
const key = (colour, text) => element("span", swatch(colour), text);
const legend = (...keys) => element("div.legend", ...keys);

// Clicking it searches for `query`.
function link(text, query = text) {
  const node = element("button.link", text);
  node.dataset.query = query;
  return node;
}

// Appends items to the container a batch at a time, with a button for the next batch.
function listInBatches(container, items, build, buttonHolder = container) {
  let shown = 0;
  const more = element("button.link.more");
  const showBatch = (count) => {
    more.remove();
    container.append(...items.slice(shown, (shown += count)).map(build));
    more.textContent = `… and ${number(items.length - shown)} more`;
    if (shown < items.length) buttonHolder.append(more);
  };
  more.addEventListener("click", () => showBatch(20 * MOST_ROWS));
  showBatch(MOST_ROWS);
}

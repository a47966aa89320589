// Formats numbers and times, and builds DOM elements. Names from events become text nodes only.

const HALF_DAY_SECONDS = 43200;

function createFormatter(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(value));
}

export const formatInteger = createFormatter({ maximumFractionDigits: 0 });
export const formatPercent = createFormatter({ style: "percent" });
export const formatTick = createFormatter({ notation: "compact", maximumSignificantDigits: 4 });
const formatThreeDigits = createFormatter({ maximumSignificantDigits: 3 });
export const formatNumber = (value) =>
  (Math.abs(value) >= 100 ? formatInteger(value) : formatThreeDigits(value));
export const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatTimeOfDay = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

// `time` and `now` are epoch seconds. `time` is null for an old change in restored state.
export function formatTimestamp(time, now) {
  if (time == null) return "before the restart";
  if (Math.abs(now - time) < HALF_DAY_SECONDS) return formatTimeOfDay(time);
  return new Date(time * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
}

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const createNameElement = (tag, text) =>
  createElement(tag, { className: "name", title: text }, text);

// Keeps unchanged rows and links in the DOM, so that a refresh loses no focus or click.
export function updateList(list, rows) {
  rows.forEach((row, index) => {
    const oldRow = list.children[index];
    if (!oldRow) list.append(row);
    else if (oldRow.isEqualNode(row)) return;
    else if (hasSameLink(oldRow, row)) oldRow.firstChild.replaceChildren(...row.firstChild.childNodes);
    else oldRow.replaceWith(row);
  });
  while (list.children.length > rows.length) list.lastChild.remove();
}

// Compares the attributes of the rows' links, and ignores their content.
function hasSameLink(oldRow, newRow) {
  const link = oldRow.firstChild;
  return link.href && link.cloneNode().isEqualNode(newRow.firstChild.cloneNode());
}

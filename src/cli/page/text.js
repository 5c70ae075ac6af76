// Elements and wording. Names come from a model, so they enter the page only as text nodes.
"use strict";

const facts = JSON.parse(document.getElementById("facts").textContent);

/** Spells the characters that show nothing, or that reorder a line. */
function printable(text) {
  return String(text).replace(
    /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Children are nodes, text or arrays of them. Null and false are left out. */
function fill(parent, ...children) {
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false) continue;
    parent.append(child instanceof Node ? child : printable(child));
  }
  return parent;
}

/** `kind` is a tag with any classes, as "span.chip". */
function html(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  return fill(element, children);
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

/** Gives text that may be cut off a tooltip. */
function titled(element) {
  element.title = element.textContent;
  return element;
}

function table(headings, rows) {
  const line = (tag, cells) => html("tr", cells.map((cell) => html(tag, cell)));
  return html("table", line("th", headings), rows.map((cells) => line("td", cells)));
}

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const greatest = (items, valueOf) => items.reduce((most, item) => Math.max(most, valueOf(item)), 0);
const percent = (share) => `${100 * share}%`;
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
const rounded = (value) => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

function scaled(value, step, units) {
  if (value == null || !Number.isFinite(value)) return "–";
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; unit++) value /= step;
  return `${rounded(value)} ${units[unit]}`.trim();
}

const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const timeText = (microseconds) => scaled(microseconds, 1000, ["µs", "ms", "s"]);
const countText = (count) => scaled(count, 1000, ["", "k", "M", "G", "T"]);

const SYMBOL = /[A-Za-z_][\w.]*/g;
const dimensionNames = new Map(facts.symbols.map(({ symbol, name }) => [symbol, name]));

/** A formula, with the model's own names for the sizes of its inputs. */
const named = (formula) => formula.replace(SYMBOL, (word) => dimensionNames.get(word) ?? word);
const formulaList = (formulas) => `[${formulas.map(named).join(", ")}]`;

/** As "f32 1 × 64 × n5", with numbers wherever they are known. */
function sizesText({ type, shape, sizes }) {
  return `${type} ${sizes.map((size, axis) => size ?? named(shape[axis])).join(" × ") || "scalar"}`;
}

/** Takes "node '/Add' (Add)" apart. */
function parseNode(origin) {
  const parts = /^node (?:'(.*)'|(\d+)) \(([^()]*)\)$/s.exec(origin);
  return parts ? { name: parts[1] ?? `node ${parts[2]}`, type: parts[3] } : { name: "", type: origin };
}

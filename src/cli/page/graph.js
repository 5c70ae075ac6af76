// The fused graph: a row for each group, in the order of the run. As in a history of commits, a
// result keeps a lane until its last use, so no edge passes through a node however large the model.
"use strict";

const ROW_HEIGHT = 44;
const MARGIN = 26;

/** Gives each row the first free lane, and returns their number. */
function assignLanes() {
  const busyUntil = [];
  for (const row of rows) {
    const free = busyUntil.findIndex((last) => last <= row.index);
    row.lane = free < 0 ? busyUntil.length : free;
    busyUntil[row.lane] = greatest(row.to, (user) => user.index);
  }
  return busyUntil.length;
}

function edgePath([x1, y1], [x2, y2]) {
  // To the next iteration of a loop, round the outside.
  if (y2 < y1) return `M${x1} ${y1}H14q-6 0 -6 -6V${y2 + 6}q0 -6 6 -6H${x2}`;
  const bend = y2 - ROW_HEIGHT * 0.8;
  const middle = (bend + y2) / 2;
  return `M${x1} ${y1}V${bend}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2}`;
}

function drawLanes() {
  const count = assignLanes();
  const pitch = Math.min(18, 220 / count);
  const centre = (row) => [MARGIN + row.lane * pitch, (row.index + 0.5) * ROW_HEIGHT];
  const edges = rows.flatMap((user) =>
    [...user.from].map((source) => {
      const kind = source.index > user.index ? "edge carried" : "edge";
      const path = svg("path", { d: edgePath(centre(source), centre(user)), class: kind });
      return { source, user, path };
    }),
  );
  const dots = rows.map((row) => {
    const [cx, cy] = centre(row);
    const dot = svg("circle", { cx, cy, r: 5.5, class: `dot ${row.kind}` });
    return row.kind === "group" ? styled(dot, hueOf(row.family)) : dot;
  });
  const size = { width: MARGIN + count * pitch + 4, height: rows.length * ROW_HEIGHT };
  const picture = svg("svg", { ...size, "aria-hidden": true }, edges.map(({ path }) => path), dots);
  return { picture, edges, width: size.width };
}

const twoLines = (kind, first, second) =>
  html(`span.lines.${kind}`, titled(html("span", first)), titled(html("small", second)));

function resultLines(group) {
  const { result } = group;
  if (result) {
    return twoLines("shape", sizesText(result), `${result.layout} · ${formulaList(result.shape)}`);
  }
  const sizes = [...group.writes].map((buffer) => bytesText(facts.buffers[buffer].bytes));
  return twoLines("shape", sizes.join(", "));
}

function groupRow(group, longest) {
  const share = styled(html("span.share"), { width: percent(group.time / longest) });
  const element = link(
    group,
    html("span.family", chip(group.family)),
    twoLines("name", operatorsText(group), group.copyReason ?? group.nodes[0]?.name),
    resultLines(group),
    facts.profile && styled(html("span.time", timeText(group.time), share), hueOf(group.family)),
  );
  element.classList.toggle("skipped", group.isSkipped);
  return element;
}

function portRow({ kind, port }) {
  const shape = port.shape.map((dimension) => dimension ?? "?").join(", ");
  return html(
    "div",
    html("span.family", html("span.chip.plain", kind)),
    twoLines("name", port.name),
    twoLines("shape", `[${shape}]`, port.type),
    facts.profile && html("span.time"),
  );
}

function rowElement(row, longest) {
  if (row.kind === "group") return groupRow(row, longest);
  if (row.kind !== "statement") return portRow(row);
  return html("div", twoLines("name", html("b", row.title), row.origin));
}

/** Dims the rows that do not match, and on Enter goes to the next that does. */
function searchBox(elements) {
  const box = Object.assign(html("input"), { type: "search", placeholder: "Find a node" });
  const texts = rows.map((row, i) =>
    [elements[i].textContent, ...(row.nodes ?? []).map(({ name }) => name)].join(" ").toLowerCase(),
  );
  const matches = (row) => texts[row.index].includes(box.value.toLowerCase());
  box.addEventListener("input", () => {
    for (const row of rows) elements[row.index].classList.toggle("unmatched", !matches(row));
  });
  box.addEventListener("keydown", ({ key }) => {
    if (key !== "Enter") return;
    const found = groups.filter(matches);
    const next = found.find((group) => group.position > chosenGroup().position) ?? found[0];
    if (next) location.hash = linkTo(next);
  });
  return box;
}

/** Gives the function that marks the chosen group, and returns its row's element. */
function drawGraph(section) {
  const { picture, edges, width } = drawLanes();
  const longest = greatest(groups, (group) => group.time) || 1;
  const elements = rows.map((row) => styled(rowElement(row, longest), { "--depth": row.depth }));
  for (const row of rows) elements[row.index].classList.add("row", row.kind);
  const list = html("div.rows", elements, picture);
  styled(list, { "--lanes": `${width}px`, "--row": `${ROW_HEIGHT}px` });
  fill(section, html("div.title", html("h2", "Fused graph"), searchBox(elements)), list);
  return (group) => {
    for (const row of rows) elements[row.index].classList.toggle("chosen", row === group);
    for (const { source, user, path } of edges) {
      const isChosen = source === group || user === group;
      path.classList.toggle("chosen", isChosen);
      // Edges from one row overlap, so these go on top.
      if (isChosen) picture.querySelector(".dot").before(path);
    }
    return elements[group.index];
  };
}

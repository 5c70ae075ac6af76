// Charts with the groups from left to right: the arena, and the profile.
"use strict";

const columns = (first, count = 1) => ({
  x: percent(first / groups.length),
  width: percent(count / groups.length),
});

/** A rectangle from `bottom` up by `height`, both as shares, that leads to `group`. */
function bar(group, span, bottom, height, tooltip) {
  const box = { ...span, y: percent(1 - bottom - height), height: percent(height) };
  const shape = styled(svg("rect", { ...box, class: "block" }), hueOf(group.family));
  return svg("a", { href: linkTo(group), tabindex: -1 }, svg("title", {}, tooltip), shape);
}

function chart(name, labels, shapes) {
  const cursor = svg("rect", { ...columns(0, 0), height: "100%", class: "cursor" });
  return html(
    `div.chart.${name}`,
    html("div.scale", labels.map((label) => html("small", label))),
    svg("svg", { role: "img", "aria-label": name }, shapes, cursor),
  );
}

function drawArena(section) {
  const height = greatest(facts.arenas, (arena) => arena.bytes);
  const notes = ["Each block is a tensor: its lifetime across, and its addresses up."];
  if (facts.arenas.length > 1) notes.push("Tensors that cross an If, a Loop or a wait lie elsewhere.");
  if (facts.arenas.some((arena) => arena.is_estimate)) notes.push("Sizes from data are estimated.");
  fill(section, html("h2", "Arena over time"));
  if (height === 0) {
    fill(section, html("p.hint", "No tensor lies in the arena."));
    return;
  }
  const blocks = facts.arenas.flatMap((arena) => arena.blocks).filter(({ bytes }) => bytes > 0);
  const shapes = blocks.map(({ buffer, first, last, offset, bytes }) => {
    const [writer, reader] = [groupOfDispatch[first], groupOfDispatch[last]];
    const span = columns(writer.position, reader.position - writer.position + 1);
    const what = writer.result?.buffer === buffer ? `${sizesText(writer.result)}, ` : "";
    const tooltip = `${what}${bytesText(bytes)} at ${offset}, from ${operatorsText(writer)}`;
    return bar(writer, span, offset / height, bytes / height, tooltip);
  });
  const labels = [height, height / 2, 0].map(bytesText);
  fill(section, chart("arena", labels, shapes), html("p.hint", notes.join(" ")));
}

function drawProfile(section) {
  const longest = greatest(groups, (group) => group.time) || 1;
  const timed = groups.filter((group) => group.time != null);
  const shapes = timed.map((group) => {
    const tooltip = `${timeText(group.time)}: ${operatorsText(group)}`;
    return bar(group, columns(group.position), 0, group.time / longest, tooltip);
  });
  fill(section, html("h2", "Profile"), chart("profile", [longest, 0].map(timeText), shapes));
}

/** Gives the function that marks the chosen group. */
function drawTimeline(section) {
  drawArena(section);
  if (facts.profile) drawProfile(section);
  return (group) => {
    const { x, width } = columns(group.position);
    for (const cursor of section.querySelectorAll(".cursor")) {
      cursor.setAttribute("x", x);
      cursor.setAttribute("width", width);
    }
  };
}

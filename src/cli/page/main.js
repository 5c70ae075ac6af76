// Draws the page, and keeps all of its parts on the group that the address names.
"use strict";

/** At first, the one that costs most. */
function chosenGroup() {
  const cost = (group) => group.time ?? group.operations ?? 0;
  const asked = /^#\d+$/.test(location.hash) && groupOfDispatch[location.hash.slice(1)];
  return asked || groups.reduce((best, group) => (cost(group) > cost(best) ? group : best));
}

function main() {
  const part = (id) => document.getElementById(id);
  drawOverview(part("overview"));
  drawFamilies(part("families"));
  const markColumn = drawTimeline(part("timeline"));
  const markRow = drawGraph(part("graph"));
  const details = part("details");
  if (groups.length === 0) {
    fill(details, html("p.hint", "A run of this model launches no kernel."));
    return;
  }

  const show = () => {
    const group = chosenGroup();
    markColumn(group);
    drawDetails(details, group);
    const row = markRow(group);
    if (location.hash) row.scrollIntoView({ block: "nearest" });
  };
  window.addEventListener("hashchange", show);
  window.addEventListener("keydown", ({ key, target }) => {
    const step = { j: 1, k: -1 }[key];
    const next = step && target.tagName !== "INPUT" && groups[chosenGroup().position + step];
    if (next) location.replace(linkTo(next));
  });
  show();
}

main();

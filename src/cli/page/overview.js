// The heading with the main figures, and the table of kernel families.
"use strict";

function figure(label, value, note) {
  return html("div.figure", html("small", label), html("strong", value), html("small", note));
}

function whyNoLoopNests() {
  return facts.is_stripped
    ? "This module is stripped, so it keeps no shapes or loop nests."
    : "Another release compiled this module, so its shapes and loop nests are not known.";
}

function drawOverview(header) {
  document.title = `${printable(facts.file)} · Anyshape`;
  const sizes = facts.symbols.map(({ name, size }) => titled(html("code", `${name} = ${size}`)));
  const isGuessed = facts.symbols.some((symbol) => symbol.is_guess);
  const weights = facts.buffers.filter(({ kind }) => kind === "weight" || kind === "prepared");
  const isFlat = facts.arena_bytes != null;
  fill(
    header,
    html("h1", facts.file),
    html(
      "p.setting",
      html("code", facts.target),
      facts.threads != null && html("code", counted(facts.threads, "thread")),
      sizes,
      isGuessed && html("small", "Sizes are guessed; choose them with --dim."),
      html("small.version", `Anyshape ${facts.version}`),
    ),
    !facts.groups && html("p.notice", whyNoLoopNests(), " Inspect the ONNX model to see them."),
    html(
      "div.figures",
      facts.profile &&
        figure("Latency", timeText(1000 * facts.profile.median_ms), `on ${facts.profile.device}`),
      figure("Dispatches", facts.dispatches, counted(facts.copies, "copy", "copies")),
      figure("Kernels", facts.kernels, `${bytesText(facts.code_bytes)} of code`),
      isFlat && [
        figure("Operations", countText(facts.operations), "in one run"),
        figure("Read", bytesText(facts.bytes_read), `${bytesText(facts.bytes_written)} written`),
        figure("Arena", bytesText(facts.arena_bytes), `${bytesText(facts.peak_live_bytes)} live`),
      ],
      figure("Weights", bytesText(sum(weights, ({ bytes }) => bytes)), "as the kernels read them"),
    ),
  );
}

/** As "41.2 (55%)": giga-units a second, and their share of a peak if that is known. */
function rateText(amount, microseconds, peak) {
  if (!microseconds) return "–";
  const rate = amount / microseconds / 1000;
  return rounded(rate) + (peak ? ` (${Math.round((100 * rate) / peak)}%)` : "");
}

const RATE_HEADINGS = ["GFLOP/s", "GB/s"];
const rateTexts = ({ operations, bytes, time }) => [
  rateText(operations, time, facts.profile.peak_gflops),
  rateText(bytes, time, facts.profile.peak_gb_per_second),
];

function drawFamilies(section) {
  const totals = families.map((family) => {
    const members = groups.filter((group) => group.family === family && !group.isSkipped);
    const total = (key) =>
      members.some((group) => group[key] == null) ? null : sum(members, (group) => group[key]);
    const [operations, bytes, time] = ["operations", "bytes", "time"].map(total);
    return { family, count: members.length, operations, bytes, time };
  });
  totals.sort((a, b) => b.time - a.time || b.operations - a.operations);
  const shareText = ({ time }) => `${rounded((100 * time) / (totalTime || 1))}%`;
  const headings = facts.profile ? ["Time", "Share", ...RATE_HEADINGS] : ["Operations", "Traffic"];
  const cells = (total) =>
    facts.profile
      ? [timeText(total.time), shareText(total), ...rateTexts(total)]
      : [countText(total.operations), bytesText(total.bytes)];
  fill(
    section,
    html("h2", "Kernel families"),
    table(
      ["Family", "Count", ...headings],
      totals.map((total) => [chip(total.family), total.count, ...cells(total)]),
    ),
    facts.profile?.peak_gflops &&
      html("p.hint", "In brackets, the share of the peak that was measured with the profile."),
    !facts.profile &&
      html("p.hint", "For times, save `anyshape bench --profile --json` and give it to --profile."),
  );
}

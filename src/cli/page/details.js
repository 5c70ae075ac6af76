// The panel for one group: its figures, tensors, nodes, Tensor IR and loop nests.
"use strict";

const KEYWORDS = /\b(kernel|for|in|if|else|let|allocate|barrier|prefetch|reduce|input|compute)\b/;
const KINDS = /\b(task|unrolled|vector|thread|threads|workgroup|matrix|sum|strides)\b/;
const TOKENS = new RegExp(`${KEYWORDS.source}|${KINDS.source}|\\b\\d[\\w.]*`, "g");

function highlighted(line) {
  const parts = [];
  let end = 0;
  for (const token of line.matchAll(TOKENS)) {
    const kind = token[1] ? "keyword" : token[2] ? "kind" : "number";
    parts.push(line.slice(end, token.index), html(`span.${kind}`, token[0]));
    end = token.index + token[0].length;
  }
  return [parts, line.slice(end)];
}

/** IR text, in which each block in braces folds. */
function codeBlock(text) {
  const open = [html("div.code")];
  for (let line of text.split("\n").map((each) => each.trim())) {
    if (line.startsWith("}")) {
      open.pop();
      line = line.slice(1).trim();
    }
    if (line.endsWith("{")) {
      const block = html("details", html("summary", highlighted(line.slice(0, -1))));
      block.open = true;
      open.at(-1).append(block);
      open.push(block);
    } else if (line) {
      open.at(-1).append(html("div", highlighted(line)));
    }
  }
  return open[0];
}

function fold(isOpen, title, ...children) {
  return Object.assign(html("details.part", html("summary", title), children), { open: isOpen });
}

function placeText(number) {
  const { kind, index, bytes } = facts.buffers[number];
  const port = { input: facts.inputs, output: facts.outputs }[kind]?.[index];
  const place = port ? `${kind} ${port.name}` : kind === "prepared" ? "prepared weight" : kind;
  return bytes == null || kind === "pooled" ? place : `${place}, ${bytesText(bytes)}`;
}

function tensorTable(group) {
  if (!group.result) {
    const lines = (role, buffers) => [...buffers].map((buffer) => [role, placeText(buffer)]);
    return table(["", "Buffer"], [...lines("reads", group.reads), ...lines("writes", group.writes)]);
  }
  const line = (role, tensor) => [
    role,
    twoLines("shape", sizesText(tensor), formulaList(tensor.shape)),
    twoLines("shape", tensor.layout, formulaList(tensor.strides)),
    twoLines("name", placeText(tensor.buffer)),
  ];
  const inputs = group.inputs.map((tensor, i) => line(`in${i}`, tensor));
  return table(["", "Shape", "Layout, strides", "Buffer"], [...inputs, line("out", group.result)]);
}

function dispatchPart({ number, kernel, tasks }) {
  const work = tasks === 0 ? "skipped at these sizes" : tasks && counted(tasks, "task");
  const uses = facts.plan.filter((dispatch) => dispatch.kernel === kernel).length;
  const notes = [`dispatch ${number}`, work, uses > 1 && `shared by ${uses} dispatches`];
  const title = [`Loop nest of kernel ${kernel}`, html("small", notes.filter(Boolean).join(" · "))];
  const nest = facts.loop_nests?.[kernel];
  return fold(tasks !== 0, title, nest ? codeBlock(nest) : html("p.hint", whyNoLoopNests()));
}

function groupFigures(group) {
  const figures = [
    ["Operations", countText(group.operations)],
    ["Traffic", bytesText(group.bytes)],
  ];
  if (group.time != null) {
    figures.unshift(["Time", timeText(group.time)]);
    figures.push(...rateTexts(group).map((rate, i) => [RATE_HEADINGS[i], rate]));
    if (group.launches > 1) figures.push(["Launches", group.launches]);
  }
  return html("div.figures", figures.map(([label, value]) => figure(label, value)));
}

function drawDetails(panel, group) {
  const nodes = group.nodes.map(({ name, type }) => [type, twoLines("name", name)]);
  panel.replaceChildren();
  fill(
    panel,
    html("h2", chip(group.family), operatorsText(group)),
    group.copyReason && html("p.notice", `This only copies, because ${group.copyReason}.`),
    groupFigures(group),
    fold(true, "Tensors", tensorTable(group)),
    nodes.length > 0 && fold(false, counted(nodes.length, "ONNX node"), table([], nodes)),
    group.text && fold(false, "Tensor IR", codeBlock(group.text)),
    group.dispatches.map(dispatchPart),
  );
  panel.scrollTop = 0;
}

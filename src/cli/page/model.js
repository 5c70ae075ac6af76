// Turns the Plan into the rows of the graph, in the order that they run. An edge leads from each
// row that wrote a buffer, or read a size, to the rows that use it.
"use strict";

const times = new Map(facts.profile?.times.map((time) => [time.dispatch, time]));

/** A fused group with its dispatches. Without the model's graph, each dispatch stands alone. */
function makeGroup(group, position) {
  const dispatches = [];
  for (let number = group.first; number < group.end; number++) {
    dispatches.push({ number, ...facts.plan[number], ...facts.work[number] });
  }
  const timed = dispatches.map(({ number }) => times.get(number)).filter(Boolean);
  const running = dispatches.filter(({ tasks }) => tasks !== 0);
  const total = (key) => {
    if (timed.length > 0) return sum(timed, (time) => time[key]);
    return running.some((each) => each[key] == null) ? null : sum(running, (each) => each[key]);
  };
  return {
    ...group,
    kind: "group",
    position,
    dispatches,
    family: dispatches[0].family,
    nodes: dispatches[0].nodes.map(parseNode),
    copyReason: dispatches[0].copy_reason,
    isSkipped: facts.profile ? timed.length === 0 : running.length === 0,
    reads: new Set([
      ...dispatches.flatMap(({ reads }) => reads),
      ...(group.inputs ?? []).map(({ buffer }) => buffer),
    ]),
    writes: new Set(dispatches.flatMap(({ writes }) => writes)),
    operations: total("operations"),
    bytes: total("bytes"),
    time: timed.length > 0 ? total("time_us") : null,
    launches: timed.length > 0 ? total("launches") : null,
  };
}

const groups = (facts.groups ?? facts.plan.map((_, first) => ({ first, end: first + 1 })))
  .filter(({ first, end }) => first < end)
  .map(makeGroup);
const groupOfDispatch = groups.flatMap((group) => group.dispatches.map(() => group));
const totalTime = sum(groups, (group) => group.time ?? 0);

const HUES = [255, 155, 55, 320, 200, 25, 110, 290, 175, 85, 350, 230];
const families = [...new Set(groups.map((group) => group.family))].sort();
const hueOf = (family) => ({ "--hue": HUES[families.indexOf(family) % HUES.length] });
const chip = (family) => styled(html("span.chip", family), hueOf(family));

/** As "Conv, Relu" or "MatMul ×3, Add". */
function operatorsText({ nodes, copyReason }) {
  const counts = new Map();
  for (const { type } of nodes) counts.set(type, (counts.get(type) ?? 0) + 1);
  const parts = [...counts].map(([type, count]) => (count > 1 ? `${type} ×${count}` : type));
  return parts.join(", ") || (copyReason ? "copy" : "no node");
}

class GraphBuilder {
  rows = [];
  /** The rows that a buffer's contents, or a symbol's value, come from at this point. */
  sources = new Map();
  #made = new Map();
  #depth = 0;
  #isSecondIteration = false;

  /** A loop's body is walked twice, to find what one iteration leaves for the next. */
  #row(key, row) {
    if (!this.#made.has(key)) {
      this.#made.set(key, Object.assign(row, { depth: this.#depth, from: new Set() }));
      this.rows.push(row);
    }
    return this.#made.get(key);
  }

  #sourcesOf(place) {
    if (this.sources.has(place)) return this.sources.get(place);
    const buffer = facts.buffers[place];
    if (buffer?.kind !== "input") return [];
    return [this.#row(buffer, { kind: "input", port: facts.inputs[buffer.index] })];
  }

  #use(key, row, places) {
    const sources = places.flatMap((place) => this.#sourcesOf(place));
    const user = this.#row(key, row);
    for (const source of sources) if (source !== user) user.from.add(source);
    return user;
  }

  #pass(targets, origins) {
    const sources = origins.map((places) => places.flatMap((place) => this.#sourcesOf(place)));
    targets.forEach((target, i) => this.sources.set(target, [...new Set(sources[i])]));
  }

  #run(group) {
    this.#use(group, group, [...group.reads]);
    for (const buffer of group.writes) {
      // The parts of a Concat each write a slice.
      const others = group.reads.has(buffer) ? [] : (this.sources.get(buffer) ?? []);
      this.sources.set(buffer, [...new Set([...others, group])]);
    }
  }

  /** So that an input stands before the If or Loop that first uses it. */
  #meetInputs(step) {
    const reads = facts.work.slice(step.first, step.end).flatMap((work) => work.reads);
    for (const buffer of [...step.from, ...reads]) this.#sourcesOf(buffer);
    for (const inner of step.blocks.flat()) this.#meetInputs(inner);
  }

  #statement(step, title, key = step) {
    const symbols = step.values.flatMap((formula) => formula.match(SYMBOL) ?? []);
    const row = { kind: "statement", title, origin: step.origin };
    return this.#use(key, row, key === step ? [...step.from, ...symbols] : []);
  }

  #region(steps) {
    this.#depth++;
    this.walk(steps);
    this.#depth--;
  }

  #branch(step) {
    this.#meetInputs(step);
    this.#statement(step, `if ${named(step.values[0])} ≥ 0`);
    const before = new Map(this.sources);
    this.#region(step.blocks[0]);
    const afterFirst = this.sources;
    this.sources = before;
    this.#statement(step, "else", step.blocks[1]);
    this.#region(step.blocks[1]);
    for (const [place, rows] of afterFirst) {
      this.sources.set(place, [...new Set([...rows, ...(this.sources.get(place) ?? [])])]);
    }
  }

  #loop(step) {
    const [limit, condition] = step.values;
    const bound = Number(limit) >= 2 ** 53 ? "" : ` at most ${named(limit)} times`;
    const title = `loop${bound}${condition === "0" ? "" : ", while its condition holds"}`;
    this.#meetInputs(step);
    this.#statement(step, title);
    this.#region(step.blocks[0]);
    this.#statement(step, title);
    if (this.#isSecondIteration) return;
    this.#isSecondIteration = true;
    this.#region(step.blocks[0]);
    this.#isSecondIteration = false;
  }

  walk(steps) {
    for (const step of steps) {
      if (step.kind === "run") {
        for (const group of new Set(groupOfDispatch.slice(step.first, step.end))) this.#run(group);
      } else if (step.kind === "move" || step.kind === "transfer") {
        this.#pass(step.to, step.from.map((buffer) => [buffer]));
      } else if (step.kind === "assign") {
        this.#pass(step.symbols, step.values.map((formula) => formula.match(SYMBOL) ?? []));
      } else if (step.kind === "allocate") {
        this.sources.delete(step.to[0]);
      } else if (step.kind === "read") {
        const row = this.#statement(step, `wait, and read ${step.symbols.join(", ")}`);
        for (const symbol of step.symbols) this.sources.set(symbol, [row]);
      } else if (step.kind === "branch") {
        this.#branch(step);
      } else if (step.kind === "loop") {
        this.#loop(step);
      }
    }
  }

  /** Each goes after the last row that writes it, outside any If or Loop. */
  addOutputs() {
    facts.buffers.forEach((buffer, number) => {
      if (buffer.kind !== "output") return;
      const from = new Set(this.sources.get(number));
      let place = this.rows.findLastIndex((row) => from.has(row)) + 1;
      const isPassed = (row) => row.depth > 0 || row.title === "else" || row.kind === "output";
      while (place < this.rows.length && isPassed(this.rows[place])) place++;
      const port = facts.outputs[buffer.index];
      this.rows.splice(place, 0, { kind: "output", port, depth: 0, from });
    });
  }
}

function buildRows() {
  const builder = new GraphBuilder();
  builder.walk(facts.steps);
  builder.addOutputs();
  builder.rows.forEach((row, index) => Object.assign(row, { index, to: [] }));
  for (const row of builder.rows) for (const source of row.from) source.to.push(row);
  return builder.rows;
}

const rows = buildRows();

/** The address holds the chosen group as its first dispatch, so that it can be linked to. */
const linkTo = (group) => `#${group.first}`;

function link(group, ...children) {
  return Object.assign(html("a", children), { href: linkTo(group) });
}

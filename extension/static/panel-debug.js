// The debugger's panel. The recording stays in the kernel, and is asked for one step at a time.
import { el, prose } from "./dom.js";

export const style = `
.msnb-explorer:has(.msnb-debug) .msnb-body { max-height: max(300px, 100vh - 560px); }
.msnb-debug { padding: 10px 12px; display: grid; gap: 10px; grid-template-columns: minmax(0, 1fr); }
.msnb-debug pre { margin: 0; padding: 0; background: none; color: inherit; font: 12px/1.4 var(--msnb-mono);
  white-space: pre; overflow-x: auto; }
.msnb-debug code { font-family: var(--msnb-mono); background: none; color: inherit; padding: 0; }
.msnb-debug-verdict { border-left: 4px solid var(--msnb-good); padding: 2px 10px; }
.msnb-debug-verdict.msnb-debug-bad { border-color: var(--msnb-bad); }
.msnb-debug-notice { border-left: 4px solid var(--msnb-accent); padding: 2px 10px; }
.msnb-debug-notice:empty { display: none; }
.msnb-debug-bar { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 14px; }
.msnb-debug-bar > span { display: inline-flex; align-items: center; gap: 5px; white-space: nowrap; }
.msnb-debug-bar input { flex: 1; min-width: 100px; accent-color: var(--msnb-accent); }
.msnb-debug-bar select { width: 110px; font: 12px var(--msnb-mono); color: inherit; background: var(--msnb-bg);
  border: 1px solid var(--msnb-border); border-radius: 4px; }
.msnb-debug-count { font-variant-numeric: tabular-nums; }
.msnb-debug-muted { color: var(--msnb-muted); }
.msnb-debug-title { font: 600 13px var(--msnb-mono); margin-right: 10px; }
.msnb-debug-columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(220px, 1fr)); gap: 12px; }
.msnb-debug-column { max-height: 260px; overflow: auto; }
.msnb-debug-heading { color: var(--msnb-muted); font-size: 11px; text-transform: uppercase; letter-spacing: .05em; }
.msnb-debug-value { border: 1px solid var(--msnb-border); border-radius: 4px; padding: 4px 8px; margin-top: 4px;
  background: var(--msnb-bg); }
.msnb-debug-value pre { white-space: pre-wrap; word-break: normal; overflow-wrap: anywhere; }
.msnb-debug-value.msnb-debug-bad { border-color: var(--msnb-bad); box-shadow: inset 3px 0 var(--msnb-bad); }
.msnb-debug-heat { display: block; margin: 4px 0 2px; max-width: 100%; border: 1px solid var(--msnb-border); }
`;

const CELL = 7; // pixels

// A letter from "a" to "q" runs from blue, through white at zero, to orange. N and I are crossed out.
function heatMap({ rows, largest }) {
  const height = rows.length === 1 ? 2 * CELL : CELL;
  const canvas = el("canvas", { class: "msnb-debug-heat", role: "img", "aria-label": "heat map" });
  [canvas.width, canvas.height] = [rows[0].length * CELL, rows.length * height];
  const pen = canvas.getContext("2d");
  rows.forEach((row, y) => {
    [...row].forEach((letter, x) => {
      const level = (letter.charCodeAt(0) - "i".charCodeAt(0)) / 8;
      const isBad = letter === "N" || letter === "I";
      pen.fillStyle = isBad ? "#000" : `hsl(${level < 0 ? 212 : 24} 80% ${98 - 52 * Math.abs(level)}%)`;
      pen.fillRect(x * CELL, y * height, CELL, height);
      pen.fillStyle = "#fff";
      if (isBad) pen.fillText("×", x * CELL, y * height + CELL);
    });
  });
  const key = `blue −${largest} to orange +${largest}` + (/[NI]/.test(rows.join("")) ? "; × is not finite" : "");
  return [canvas, el("div", { class: "msnb-debug-muted" }, key)];
}

function valueCard(value) {
  return el(
    "div",
    { class: "msnb-debug-value" + (value.bad ? " msnb-debug-bad" : "") },
    el("b", {}, value.name),
    el("span", { class: "msnb-debug-muted" }, ` ${value.type}`),
    el("pre", {}, value.text),
    ...(value.heat ? heatMap(value.heat) : []),
  );
}

function valueColumn(heading, values, more = 0) {
  if (!values.length) return [];
  const rest = more ? [el("div", { class: "msnb-debug-muted" }, `and ${more} more`)] : [];
  const title = el("div", { class: "msnb-debug-heading" }, heading);
  return [el("div", { class: "msnb-debug-column", "data-column": heading }, title, ...values.map(valueCard), ...rest)];
}

function stepView(step) {
  const place = [step.where, ...step.inside, ...(step.backward ? ["backward pass"] : [])].join(" · ");
  return [
    el("div", {}, el("span", { class: "msnb-debug-title" }, step.title), el("span", { class: "msnb-debug-muted" }, place)),
    el(
      "div",
      { class: "msnb-debug-columns" },
      ...valueColumn("Inputs", step.inputs),
      ...valueColumn("Results", step.outputs),
      ...valueColumn("Parameters", step.parameters, step.moreParameters),
    ),
  ];
}

function verdictView(nan) {
  if (!nan) return el("div", { class: "msnb-debug-verdict" }, "No operation made a NaN or an infinity.");
  const advice = (nan.advice?.split("\n") ?? []).map((line) => el("div", {}, prose(line)));
  return el("div", { class: "msnb-debug-verdict msnb-debug-bad" }, el("b", {}, prose(nan.headline)), el("pre", {}, nan.excerpt), ...advice);
}

export function mountPanel(explorer, data) {
  const notice = (text) => el("div", { class: "msnb-debug-notice" }, text && prose(text));
  const root = el("div", { class: "msnb-debug" }, verdictView(data.nan), ...data.notices.map(notice));
  explorer.panel.append(root);
  if (!data.step) return;

  let current = data.step;
  let queue = Promise.resolve(); // so that quick clicks each start where the one before ended
  const trouble = notice("");
  const count = el("span", { class: "msnb-debug-count", "aria-live": "polite" });
  const slider = el("input", { type: "range", min: "0", max: String(data.count - 1), "aria-label": "Step" });
  const details = el("div", { class: "msnb-debug", style: "padding: 0" });

  // Which of the layers around the step a move goes over. The choice lasts while steps are too shallow for it.
  let depth = null;
  const level = el("select", { "aria-label": "Layer to step over" });
  level.addEventListener("change", () => (depth = Number(level.value)));

  function offerLayers(names) {
    level.replaceChildren(...(names.length ? names : ["layer"]).map((name, index) => el("option", { value: String(index) }, name)));
    level.selectedIndex = Math.min(depth ?? Infinity, level.options.length - 1);
  }

  function show(step) {
    current = step;
    slider.value = step.index;
    count.textContent = `Step ${step.index + 1} of ${data.count}`;
    trouble.textContent = "";
    offerLayers(step.layers ?? []);
    details.replaceChildren(...stepView(step));
    explorer.mark("msnb-current", [step.uid]);
    explorer.mark("msnb-dim", step.skipped);
    return explorer.reveal(step.uid);
  }

  function go(request) {
    queue = queue
      .then(() => explorer.ask("step", { index: current.index, ...request }))
      .then(show)
      .catch(() => {
        slider.value = current.index;
        trouble.textContent = "The other steps are in the kernel. Run the cell again to step through them.";
      });
  }

  function mover(by) {
    const button = (direction, arrow, word) =>
      el("button", { title: `${word} ${by}`, "aria-label": `${word} ${by}`, onclick: () => go({ by, direction, depth }) }, arrow);
    return el("span", {}, button(-1, "‹", "Previous"), by, ...(by === "layer" ? [level] : []), button(1, "›", "Next"));
  }

  slider.addEventListener("change", () => go({ index: Number(slider.value) }));
  const units = ["node", "line", ...(data.hasLoops ? ["iteration"] : []), ...(data.hasLayers ? ["layer"] : [])];
  const toNan = data.nan ? [el("button", { onclick: () => go({ index: data.nan.index }) }, "Go to the fault")] : [];
  root.append(el("div", { class: "msnb-debug-bar" }, ...units.map(mover), ...toNan, slider, count), trouble, details);
  show(current);
}

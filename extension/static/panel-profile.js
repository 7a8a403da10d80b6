// The profiler's panel: the costliest source lines. Choosing one shows its costliest node.
import { el } from "./dom.js";

export const style = `
.msnb-profile { max-height: 230px; padding: 6px 12px; overflow: auto; font-size: 12px; }
.msnb-explorer:has(.msnb-profile) .msnb-body { max-height: max(320px, 100vh - 480px); }
.msnb-profile table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
.msnb-profile caption { text-align: left; color: var(--msnb-muted); padding-bottom: 6px; caption-side: top; }
.msnb-profile :is(th, td) { padding: 2px 8px; text-align: right; white-space: nowrap;
  border-bottom: 1px solid var(--msnb-border); }
.msnb-profile :is(th, td):nth-last-child(-n + 3) { text-align: left; }
.msnb-profile td:last-child { font-family: var(--msnb-mono); width: 100%; min-width: 200px; max-width: 0; overflow: hidden; text-overflow: ellipsis; }
.msnb-profile td:first-child { min-width: 44px; }
.msnb-profile tbody tr { cursor: pointer; }
.msnb-profile tbody tr:is(:hover, :focus) { background: var(--msnb-bg); }
`;

const UNITS = { time: [["s", 1], ["ms", 1e-3], ["µs", 1e-6]], memory: [["GB", 1e9], ["MB", 1e6], ["kB", 1e3], ["B", 1]] };

function inUnits(amount, units) {
  const [unit, scale] = units.find(([, scale]) => amount >= scale) ?? units.at(-1);
  return `${(amount / scale).toFixed(unit === "B" ? 0 : 1)} ${unit}`;
}

export async function mountPanel(explorer, data) {
  function row(line) {
    const percent = Math.round(100 * line.share);
    const bar = `background: linear-gradient(to right, #fa825088 ${percent}%, transparent ${percent}%)`;
    const where = line.where.replace(/^.*[\\/]|, in .*/g, ""); // a file's folders would crowd out its line
    const cells = [line.time, line.memory, line.runs, line.layer ?? "", where, line.text].map((text) => el("td", { title: text }, text));
    const choose = async () => {
      if (!explorer.picture && explorer.state.view !== "ir") await explorer.openTab("ir");
      explorer.mark("msnb-current", [line.uid]);
      explorer.reveal(line.uid);
    };
    const onkeydown = (event) => event.key === "Enter" && choose();
    return el("tr", { tabindex: "0", onclick: choose, onkeydown }, el("td", { style: bar }, `${percent}%`), ...cells);
  }

  const headings = ["Share", "Time", data.peak ? "At the peak" : "Memory", "Runs", "Layer", "Where", "Line"].map((text) => el("th", {}, text));
  const table = el(
    "table",
    {},
    el("caption", {}, `The costliest lines by ${data.measure}, on the evaluator. A deeper orange box costs more.${data.peak ? ` Memory peaks at ${data.peak}.` : ""}`),
    el("thead", {}, el("tr", {}, ...headings)),
    el("tbody", {}, ...data.lines.map(row)),
  );
  explorer.panel.append(el("div", { class: "msnb-profile" }, table));
  explorer.paint(data.costs, (amount) => inUnits(amount, UNITS[data.measure]));
  if (data.measure === "memory" && explorer.payload.memory) await explorer.openTab("Memory");
}

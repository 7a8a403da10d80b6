// The profiler's panel: the costliest source lines. Choosing one shows its costliest node.
import { el } from "./dom.js";

export const style = `
.msnb-profile { padding: 10px 12px; overflow-x: auto; }
.msnb-profile table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
.msnb-profile caption { text-align: left; color: var(--msnb-muted); padding-bottom: 6px; caption-side: top; }
.msnb-profile :is(th, td) { padding: 3px 8px; text-align: right; white-space: nowrap;
  border-bottom: 1px solid var(--msnb-border); }
.msnb-profile :is(th, td):nth-last-child(-n + 3) { text-align: left; }
.msnb-profile td:last-child { font-family: var(--msnb-mono); width: 100%; white-space: normal; }
.msnb-profile td:first-child { min-width: 80px; }
.msnb-profile tbody tr { cursor: pointer; }
.msnb-profile tbody tr:is(:hover, :focus) { background: var(--msnb-bg); }
`;

export function mountPanel(explorer, data) {
  function row(line) {
    const percent = Math.round(100 * line.share);
    const bar = `background: linear-gradient(to right, #fa825088 ${percent}%, transparent ${percent}%)`;
    const where = line.where.replace(/^.*[\\/]/, ""); // a file's folders would crowd out its line
    const cells = [line.time, line.memory, line.runs, line.layer ?? "", where, line.text].map((text) => el("td", {}, text));
    const choose = () => {
      explorer.mark("msnb-current", [line.uid]);
      explorer.reveal(line.uid);
    };
    const onkeydown = (event) => event.key === "Enter" && choose();
    return el("tr", { tabindex: "0", onclick: choose, onkeydown }, el("td", { style: bar }, `${percent}%`), ...cells);
  }

  const headings = ["Share", "Time", data.peak ? "At the peak" : "Memory", "Node runs", "Layer", "Where", "Line"].map((text) => el("th", {}, text));
  const table = el(
    "table",
    {},
    el("caption", {}, `The costliest lines by ${data.measure}, on the evaluator. A deeper orange node costs more. ${data.peak ?? ""}`),
    el("thead", {}, el("tr", {}, ...headings)),
    el("tbody", {}, ...data.lines.map(row)),
  );
  explorer.panel.append(el("div", { class: "msnb-profile" }, table));
}

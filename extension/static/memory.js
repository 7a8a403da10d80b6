// The Memory tab: the bytes that are alive along the schedule, and what is held at the peak. See msnb/viz/memory.py.
import { el, prose, shape } from "./dom.js";

const HEIGHT = 100; // of the chart's own coordinates, in which a point is one wide

const swatch = (kind) => el("i", { class: "msnb-swatch", "data-kind": String(kind) });

// Each kind lies on those before it, so the areas are drawn from the top one down.
function areas({ points, kinds, peak }) {
  const top = (point, kind) => HEIGHT * (1 - point.bytes.slice(0, kind + 1).reduce((a, b) => a + b) / (peak || 1));
  const outline = (kind) => `M0 ${HEIGHT}${points.map((point, x) => `V${top(point, kind).toFixed(2)}H${x + 1}`).join("")}V${HEIGHT}z`;
  return kinds.map((_, kind) => shape("path", { d: outline(kind), "data-kind": String(kind) })).reverse();
}

function chart(data, show) {
  const { points } = data;
  const total = (point) => point.bytes.reduce((a, b) => a + b);
  const peak = points.findIndex((point) => total(point) === data.peak);
  const left = (index) => `left: ${(100 * index) / points.length}%`;
  const cursor = el("div", { class: "msnb-memory-cursor" });
  const readout = el("div", { class: "msnb-memory-readout", "aria-live": "polite" });
  let current;

  function pointAt(index) {
    current = Math.min(Math.max(index, 0), points.length - 1);
    const { step, op, where, backward } = points[current];
    cursor.style.cssText = left(current + 0.5);
    const place = `node ${(step + 1).toLocaleString("en")} of ${data.count.toLocaleString("en")}${backward ? ", backward" : ""}: `;
    readout.replaceChildren(el("b", {}, points[current].total), current === peak ? " at the peak, " : " at ", place, el("code", {}, op), ` in ${where}`);
  }

  function onkeydown(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) pointAt(current + by);
    else if (event.key === "Enter") show(points[current].uid);
    else return;
    event.stopPropagation();
    event.preventDefault();
  }

  const under = ({ clientX, currentTarget }) => {
    const { x, width } = currentTarget.getBoundingClientRect();
    return Math.floor(((clientX - x) / width) * points.length);
  };
  const turn = points.findIndex((point) => point.backward);
  const plot = el(
    "div",
    { class: "msnb-memory-plot", tabindex: 0, role: "img", "aria-label": `Bytes alive along the schedule. ${data.headline}`, onkeydown,
      onpointermove: (event) => pointAt(under(event)), onpointerleave: () => pointAt(peak),
      onclick: (event) => (pointAt(under(event)), show(points[current].uid)) },
    shape("svg", { viewBox: `0 0 ${points.length} ${HEIGHT}`, preserveAspectRatio: "none" }, areas(data)),
    [...data.ticks, "0"].map((text, index) => el("span", { class: "msnb-memory-tick", style: `top: ${50 * index}%` }, text)),
    turn > 0 && el("span", { class: "msnb-memory-turn" + (turn > 0.7 * points.length ? " msnb-memory-late" : ""), style: left(turn) }, el("span", {}, "the backward pass begins")),
    cursor,
  );
  pointAt(peak);
  const used = data.kinds.flatMap((name, kind) => (points.some((point) => point.bytes[kind]) ? [el("span", {}, swatch(kind), name)] : []));
  return [el("div", { class: "msnb-memory-key" }, used), plot, readout];
}

function heldTable({ held, rest }, show) {
  const hasLayers = held.some((each) => each.layers);
  const row = (each) => {
    const links = each.uid ? { tabindex: 0, onclick: () => show(each.uid), onkeydown: (event) => event.key === "Enter" && show(each.uid) } : {};
    const why = el("td", {}, swatch(each.kind), prose(each.why), each.line && el("div", { class: "msnb-memory-line", title: each.line }, each.line));
    const numbers = [each.size, `${Math.round(100 * each.share)}%`, each.arrays].map((text) => el("td", {}, text));
    return el("tr", links, numbers, why, hasLayers && el("td", {}, each.layers));
  };
  const headings = ["Held", "Share", "Arrays", "Why, at the peak", hasLayers && "Layers"].filter(Boolean).map((text) => el("th", {}, text));
  return [el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, held.map(row))), el("p", { class: "msnb-hint" }, rest)];
}

export async function memoryTab(explorer) {
  const { payload } = explorer;
  const data = payload.memory.points ? payload.memory : await explorer.ask("memory");
  const show = async (uid) => {
    await explorer.openTab(payload.opening.view === "grad" ? "grad" : "ir");
    explorer.reveal(uid, { select: true });
  };
  return el(
    "div",
    { class: "msnb-memory" },
    data.points.length ? chart(data, show) : el("p", {}, data.headline),
    heldTable(data, show),
    el("p", { class: "msnb-hint" }, "This is the last stage, run on NumPy. Native code plans its own buffers, so its peak may be lower or higher."),
  );
}

// What the pane under the source says: about a node, an ordering edge, or another schedule.
import { counted, el, prose, withoutFolders } from "./dom.js";

const HINTS = {
  ir: "Click a box with an arrow to open it, and its title to fold it. Click a node for its details. Hover a line to light its nodes.",
  mirror: "The forward pass goes down, and the backward pass climbs beside it. A dashed rung is what a row saves for its gradient. Open a row, and click a backward node to see its rule.",
  tangents: "Each tangent is beside its value, and both go down. A dashed rung is a value that the tangent's rule uses at once: nothing is saved.",
  effects: "Click a thick edge to read why it is there. Solid blue is the U chain, dashed orange the IO chain.",
  grad: "Click a backward node to light its forward node and see the rule. No gradient passes a dashed red box.",
  shard: "Each tile is labelled with the devices that hold it. Click one to follow its device. Striped tiles are partial: they still need a sum. A dropdown tries another strategy, and changes nothing in your program.",
  fuse: "Each green box is one loop: values pass between its nodes in registers. Click a node to see the generated code, below.",
  formula: "Hover an equation or a line to light the other. Double-click an equation to see its nodes. ⊙ multiplies element by element, and 𝟏[…] is 1 where its condition holds and 0 elsewhere.",
  text: "Hover a line on either side to light the other.",
  code: "The Python function that this graph becomes once it is hot.",
};

export function hint(view) {
  return [el("p", { class: "msnb-hint" }, HINTS[view])];
}

export function nodeDetails(part, sources, value) {
  const [file, line] = part.at?.[0] ?? [];
  const rows = [
    ["why", part.detail && prose(part.detail)],
    ["class", part.call && !["backward", "tangent"].includes(part.aside) && part.aside],
    [part.opens ? "gives" : "type", part.type && el("code", {}, part.type)],
    ["settings", !part.opens && part.settings && el("code", {}, part.settings)],
    ["uses", part.tag],
    ["holds", part.opens && counted(part.leaves.length, "node")],
    ["source", sources[file] && `${withoutFolders(sources[file].name)}, line ${line}`],
    ["in", part.scope],
    ["origin", part.origin && prose(part.origin)],
    ["change", part.mark === "was" ? "replaced in the next stage" : part.mark],
    ["value", value],
  ].filter(([, content]) => content);
  return [
    el("h4", {}, part.title),
    el("dl", {}, rows.flatMap(([name, content]) => [el("dt", {}, name), el("dd", {}, content)])),
  ];
}

export function ruleDetails(rule) {
  const where = rule.at.length ? `, line ${rule.at[0][1]}` : "";
  const body = rule.words
    ? [el("p", {}, rule.words)]
    : [el("pre", {}, rule.forward), el("p", {}, "gives, going backwards:"), el("pre", {}, rule.backward.join("\n"))];
  return el("div", { class: "msnb-rule" }, el("h4", {}, `The rule for ${rule.op}${where}`), body);
}

export function codeDetails({ numpy, llvm }, isFused) {
  const none = el("p", { class: "msnb-hint" }, "None here: it is too little work to pay for a native call, or it needs NumPy.");
  return [
    el("div", {}, el("h4", {}, `${isFused ? "This group" : "This node"} over NumPy`), el("pre", {}, numpy)),
    el("div", {}, el("h4", {}, "Its native kernel, in LLVM IR"), llvm ? el("pre", { tabindex: 0 }, llvm) : none),
  ];
}

export function edgeDetails(why) {
  return [el("h4", {}, "Why this edge is here"), el("p", {}, prose(why))];
}

export function monadDetails({ rows, tried }) {
  const title = el("h4", {}, "Without the monad");
  if (!rows.length) {
    return [title, el("p", {}, `${tried} orders that data edges allow were tried, and all gave the same answer.`)];
  }
  const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, prose(cell))));
  return [
    title,
    el("p", {}, "Data edges alone allow another order, with another answer. Both ran on copies."),
    el("table", { class: "msnb-orders" }, row("th", ["", "with", "without"]), rows.map((cells) => row("td", cells))),
  ];
}

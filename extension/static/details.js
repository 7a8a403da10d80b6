// What the pane under the source says: about a node, an ordering edge, or another schedule.
import { el, prose } from "./dom.js";

const HINTS = {
  ir: "Hover a line to light its nodes. Click a node for its details, and a box's title to fold it.",
  effects: "Click a thick edge to read why it is there. Solid blue is the U chain, dashed orange the IO chain.",
  grad: "Click a backward node to light its forward node and see the rule. Dashed purple edges carry saved values. No gradient passes a red octagon.",
  shard: "Each tile is labelled with the devices that hold it. Click one to follow its device. Striped tiles are partial: they still need a sum. A dropdown tries another strategy, and changes nothing in your program.",
  fuse: "Each green box is one loop: values pass between its nodes in registers. Click a node to see the generated code, below.",
  text: "Hover a line on either side to light the other.",
  code: "The Python function that this graph becomes once it is hot.",
};

export function hint(view) {
  return [el("p", { class: "msnb-hint" }, HINTS[view])];
}

export function nodeDetails(part, sources, rule, value) {
  const [file, line] = part.at?.[0] ?? [];
  const rows = [
    part.operands ? ["why", part.detail && prose(part.detail)] : ["type", part.detail && el("code", {}, part.detail)],
    ["source", sources[file] && `${sources[file].name.split(/[\\/]/).pop()}, line ${line}`],
    ["in", part.scope],
    ["origin", part.origin && prose(part.origin)],
    ["change", part.mark],
    ["value", value],
  ].filter(([, content]) => content);
  return [
    el("h4", {}, part.title),
    el("dl", {}, rows.flatMap(([name, content]) => [el("dt", {}, name), el("dd", {}, content)])),
    rule && ruleDetails(rule),
  ];
}

function ruleDetails(rule) {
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
    el("table", {}, row("th", ["", "with", "without"]), rows.map((cells) => row("td", cells))),
  ];
}

// The Formula tab. Python's side is msnb/viz/maths/page.py, and pieces.py there makes the trees.
// An output may be untrusted, so a tree can name only the elements listed here, and all else in it is text.
import { el, withoutFolders } from "./dom.js";

const PLAIN = "mrow mi mn mtext msub msup msubsup mfrac msqrt munder munderover mtable mtr mtd".split(" ");
const STYLED = {
  mo: ["mo", { form: "infix" }],
  name: ["mi", { class: "msnb-name" }],
  large: ["mo", {}],
  word: ["mi", { mathvariant: "normal" }],
  fence: ["mo", { stretchy: "false", lspace: "0", rspace: "0" }],
  tall: ["mo", { stretchy: "true", symmetric: "true", lspace: "0", rspace: "0" }],
  thin: ["mspace", { width: "0.17em" }],
  wide: ["mspace", { width: "1.2em" }],
  bar: ["mrow", { class: "msnb-overline" }],
  mover: ["mover", { accent: "true" }],
  cases: ["mtable", { class: "msnb-cases" }],
};

function element(tag, attributes, children) {
  const made = document.createElementNS("http://www.w3.org/1998/Math/MathML", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function fromTree(tree) {
  if (!Array.isArray(tree)) return String(tree);
  const [kind, ...children] = tree;
  const [tag, attributes] = Object.hasOwn(STYLED, kind) ? STYLED[kind] : [PLAIN.includes(kind) ? kind : "mrow", {}];
  return element(tag, attributes, children.map(fromTree));
}

const math = (tree, displaystyle = true) => element("math", { displaystyle }, [fromTree(tree)]);

export class FormulaView {
  constructor(explorer, scene) {
    Object.assign(this, { explorer, items: [] });
    const copy = () => navigator.clipboard.writeText(scene.latex).then(() => explorer.say("Copied."), () => explorer.say("The browser refused. Use print(c.latex())."));
    this.root = el(
      "div",
      { class: "msnb-formulas" },
      scene.latex && el("button", { type: "button", class: "msnb-copy", onclick: copy }, "Copy LaTeX"),
      scene.problem && el("p", { class: "msnb-hint" }, scene.problem),
      scene.formula.map((section) => this.section(section)),
    );
    if (scene.lacks_closed_form) this.addClosedForm();
  }

  section({ title, legend, rows, derivative }) {
    const heading = el("header", {}, el("b", {}, math(title, false)), legend.map((each) => el("span", {}, math(each, false))));
    const equations = el("div", { class: "msnb-equations" }, rows.map((row) => this.row(row)));
    return el("section", { class: derivative ? "msnb-derivative" : null }, heading, equations);
  }

  row({ left, right, depth, answer, uids, at }) {
    const classes = ["msnb-equation", !left && "msnb-for", depth && "msnb-in-loop", answer && "msnb-answer"];
    const sides = [left && el("div", { class: "msnb-left" }, math(left)), el("div", { class: "msnb-right" }, right.map((each) => math(each)))];
    const row = el("div", { class: classes.filter(Boolean).join(" ") }, sides);
    row.style.setProperty("--depth", Number(depth) + !left);
    const part = { title: row.textContent, uid: uids[0], reads: uids.slice(1), at, isEquation: true };
    this.items.push(this.explorer.item(row, part));
    row.ondblclick = () => showNodes(this.explorer, part);
    return row;
  }

  // It is left out of a saved output, since SymPy takes a second to import.
  async addClosedForm() {
    const { explorer } = this;
    const note = el("p", { class: "msnb-hint" }, "Finding the closed form…");
    this.root.append(note);
    try {
      const scene = await explorer.ask("scene", explorer.state);
      explorer.scenes.keep(explorer.state, scene);
      if (this.root.isConnected) explorer.go({});
    } catch {
      note.textContent = "The closed form needs the kernel. To save it with the notebook, use --show formula.";
    }
  }
}

// A derivative's nodes are the backward ones, or the tangents, of the equation that it comes from.
async function showNodes(explorer, { uid, reads }) {
  const isDerivative = Boolean(explorer.frame.querySelector(".msnb-derivative .msnb-selected"));
  const view = "grad" in explorer.payload.views ? "grad" : "ir";
  if (!(await explorer.go({ view, stage: explorer.payload.views[view], changes: false }))) return;
  const own = new Set([uid, ...reads]);
  const leaves = explorer.parts.filter((part) => !part.opens);
  const derived = isDerivative ? leaves.filter((part) => own.has(part.forward)) : [];
  const found = derived.length ? derived : leaves.filter((part) => own.has(part.uid));
  const boxes = found.length ? found : explorer.parts.filter((part) => own.has(part.call));
  for (const part of boxes.toReversed()) explorer.revealPart(part, part === boxes[0]);
  if (!boxes.length) explorer.say("The optimizer left none of its nodes.");
  explorer.light("msnb-linked", ({ part }) => boxes.includes(part));
}

export function equationDetails(explorer, part) {
  const lines = part.at.map(([file, line]) => `${withoutFolders(explorer.payload.sources[file]?.name ?? "")}, line ${line}`);
  const show = el("button", { type: "button", onclick: () => showNodes(explorer, part) }, "Show its nodes");
  return [lines.length > 0 && el("p", {}, `From ${lines.slice(0, 4).join("; ")}${lines.length > 4 ? "; …" : ""}`), part.uid && show];
}

// The boxes of a scene as a tree, and the size of their words. msnb/viz/scenes.py makes the scene.

const SANS = "system-ui, Arial, sans-serif";
const MONO = 'ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace';
// For each style of words.py: its weight, size and family. Nothing is smaller than 11 px.
const FONTS = new Map([
  ["name", [600, 13, SANS]], ["code", [400, 12, MONO]], ["aside", [400, 12, SANS]],
  ["detail", [400, 11, SANS]], ["tag", [400, 11, SANS]], ["remark", [600, 11, SANS]],
]);
export const SPACE = 8; // between the parts of a line
export const HEADER = 24; // the height of an open box's title
const PADDING = 11;
const OPENER = 14; // room for the sign that a box opens

export const fontOf = (style) => FONTS.get(style) ?? FONTS.get("detail");
export const heightOf = (line) => Math.max(...line.map(([style]) => fontOf(style)[1])) + 3;

// Words are measured in the reader's own fonts, so they always fit.
let pen;
export function widthOf(line) {
  pen ??= document.createElement("canvas").getContext("2d");
  return line.reduce((width, [style, text]) => {
    const [weight, size, family] = fontOf(style);
    pen.font = `${weight} ${size}px ${family}`;
    return width + SPACE + pen.measureText(text).width;
  }, -SPACE);
}

export class Box {
  constructor(facts, id) {
    Object.assign(this, facts, { id, children: [], backward: [], words: facts.words ?? [] });
  }

  // A twin stands beside a folded box for its backward nodes, and opens with it.
  get opens() {
    return this.kind === "twin" ? this.row : this.children.length ? this : null;
  }

  get size() {
    return (this.measured ??= {
      width: Math.ceil(Math.max(30, ...this.words.map(widthOf))) + 2 * (PADDING + (this.opens ? OPENER / 2 : 0)),
      height: this.words.reduce((height, line) => height + heightOf(line), 9),
    });
  }

  // What it says when it is open.
  get heading() {
    const line = this.words[0] ?? [];
    if (this.kind === "repeat" || line[0]?.[0] !== "code") return line;
    const goesOn = this.words[1]?.[0][0] === "code";
    return [["code", line[0][1] + (goesOn ? " …" : "")]];
  }

  // The boxes that it is inside, from the root down.
  get around() {
    const parent = (this.row ?? this).parent;
    return parent ? [...parent.around, parent] : [];
  }

  // The leaves that it stands for when it is folded.
  get leaves() {
    const under = (box) => (box.children.length ? box.children.flatMap(under) : [box]);
    const beside = (row) => (row.side === "update" ? [row] : row.backward);
    if (this.kind === "twin") return (this.found ??= under(this.row).flatMap(beside));
    return (this.found ??= under(this).filter((leaf) => !this.backward.length || leaf.side !== "update"));
  }

  // Such as "ResNet.layer2.0.conv1".
  get path() {
    const titles = [...this.around, this].filter((box) => box.call).map((box) => box.title);
    return titles.filter((title, index) => !titles[index + 1]?.startsWith(`${title}.`)).join(".");
  }

  // Itself, or the folded box that it is in.
  standIn(open) {
    const folded = this.around.find((box) => !open.has(box));
    if (!folded) return this;
    return (this.side !== folded.side && folded.backward[0]) || folded;
  }
}

export function treeOf(scene) {
  const boxes = scene.boxes.map((facts, id) => new Box(facts, id));
  for (const box of boxes) {
    // What a box is in comes before it, so even a damaged scene is a tree.
    [box.parent, box.row] = [box.parent, box.row].map((id) => (id < box.id ? boxes[id] : undefined));
    box.parent?.children.push(box);
    box.row?.backward.push(box);
  }
  return boxes;
}

// An SVG path through these points, with round corners.
export function rounded(points, radius = 7) {
  const towards = ([x, y], [toX, toY]) => {
    const length = Math.hypot(toX - x, toY - y) || 1;
    const share = Math.min(radius, length / 2) / length;
    return `${x + (toX - x) * share} ${y + (toY - y) * share}`;
  };
  const corners = points.slice(1, -1).map((point, index) => `L${towards(point, points[index])}Q${point.join(" ")} ${towards(point, points[index + 2])}`);
  return `M${points[0].join(" ")}${corners.join("")}L${points.at(-1).join(" ")}`;
}

// A picture whose boxes open and fold in place. Only what shows is drawn, and only ever as shapes and text.
import { fontOf, HEADER, heightOf, SPACE, treeOf, widthOf } from "./boxes.js";
import { shape } from "./dom.js";
import { composeFlow } from "./flow.js";
import { composeMirror } from "./mirror.js";

const MARGIN = 10;
const [PALE, HOT] = [[255, 247, 236], [255, 168, 104]];
const PAINT = ["stroke-opacity", "fill", "stroke", "stroke-width", "stroke-dasharray", "paint-order", "opacity"];

function words(line, x, y, anchor) {
  const span = ([style, text], index) => {
    const [weight, size, family] = fontOf(style);
    return shape("tspan", { "data-style": style, "font-weight": weight, "font-size": size, "font-family": family, dx: index ? SPACE : null }, String(text));
  };
  return shape("text", { x, y, "text-anchor": anchor }, line.map(span));
}

export class Picture {
  // `listeners` hears of each element: `cell(element, box)` and `line(element, line)`.
  constructor(scene, open, listeners) {
    Object.assign(this, { scene, listeners, boxes: treeOf(scene), svg: shape("svg", { class: "msnb-picture" }) });
    Object.assign(this, { under: shape("g"), nodes: shape("g"), drawn: new Map() });
    this.svg.append(this.under, this.nodes);
    this.open = new Set([0, ...(open ?? scene.open)].map((id) => this.boxes[id]));
  }

  get isMirror() {
    return !this.scene.sheets;
  }

  // Gives each box that shows a colour, and perhaps a last line. `looksOf` has all their calls and uids, and gives
  // each one's { share, text } or null. With none it takes them off.
  paint(looksOf) {
    for (const [box, words] of this.painted ?? []) Object.assign(box, { words, measured: null, heat: null });
    const shows = (box) => box.id && box.standIn(this.open) === box && !this.open.has(box.opens);
    const own = (box) => new Set(box.leaves.flatMap((leaf) => (["variable", "gap"].includes(leaf.kind) ? [] : [leaf.uid, ...(leaf.reads ?? [])])));
    const boxes = looksOf ? this.boxes.filter(shows) : [];
    this.painted = boxes.map((box) => [box, box.words]);
    looksOf?.(boxes.map((box) => ({ call: box.call ?? box.opens?.call, uids: [...own(box)] }))).forEach((look, index) => {
      if (!look) return;
      const box = boxes[index];
      const heat = `rgb(${PALE.map((pale, channel) => Math.round(pale + look.share * (HOT[channel] - pale))).join(" ")})`;
      Object.assign(box, { words: look.text ? [...box.words, [["remark", look.text]]] : box.words, measured: null, heat });
    });
  }

  draw() {
    const { scene, boxes, open } = this;
    const { cells, lines, headings = [], left, right, height } = this.isMirror ? composeMirror(scene, boxes, open) : composeFlow(scene, boxes[0], open);
    this.bounds = { x: left - MARGIN, y: -MARGIN, width: right - left + 2 * MARGIN, height: height + 2 * MARGIN };
    this.cells = new Map(cells.filter(({ box }) => box.id).map((cell) => [cell.box, cell]));
    const [frames, folded] = [true, false].map((isOpen) => [...this.cells.values()].filter((cell) => Boolean(cell.isOpen) === isOpen));
    this.svg.setAttribute("viewBox", Object.values(this.bounds).join(" "));
    for (const side of ["width", "height"]) this.svg.setAttribute(side, this.bounds[side]);
    const label = ({ kind }, ...text) => shape("g", { class: "label", "data-kind": kind }, words(...text, "middle"));
    const layers = [
      frames.map((cell) => this.frame(cell)),
      lines.map((line) => this.line(line)),
      lines.filter((line) => line.label).map((line) => label(line, [["detail", line.label]], line.at[0], line.at[1] + 4)),
      frames.map((cell) => this.title(cell)),
      headings.map(({ text, x, y, isBackward }) => label({ kind: isBackward ? "gradient" : "data" }, [["name", text]], x, y)),
    ];
    this.under.replaceChildren(...layers.map((layer) => shape("g", {}, layer)));
    this.placeNodes(folded);
  }

  // Text is slow to lay out, so a box that looks as it did is only moved.
  placeNodes(cells) {
    const before = this.drawn;
    this.drawn = new Map();
    let next = null;
    for (const cell of cells.toReversed()) {
      const key = JSON.stringify([cell.box.id, cell.width, cell.height, cell.box.heat, cell.box.words.at(-1)]);
      cell.element = before.get(key) ?? this.nodes.insertBefore(this.node({ ...cell, x: 0, y: 0 }), next);
      cell.element.setAttribute("transform", `translate(${cell.x} ${cell.y})`);
      this.drawn.set(key, (next = cell.element));
      this.listeners.cell(cell.element, cell.box);
    }
    for (const [key, element] of before) if (!this.drawn.has(key)) element.remove();
  }

  looks(box) {
    return { "data-kind": box.kind, "data-side": box.side, "data-family": box.family, "data-mark": box.mark };
  }

  frame(cell) {
    const { box, x, y, width, height } = cell;
    cell.outline = shape("g", { class: "frame", ...this.looks(box) }, shape("rect", { x, y, width, height, rx: 9 }));
    return cell.outline;
  }

  // It is drawn over the edges, on a patch of its frame's colour.
  title(cell) {
    const { box, y } = cell;
    const x = cell.titleX ?? cell.x + 4;
    const patch = shape("rect", { x, y: y + 3, width: widthOf(box.heading) + 25, height: HEADER - 6, rx: 4 });
    const sign = shape("path", { class: "opener", d: `M${x + 5} ${y + 10}l4 4l4 -4` });
    cell.element = shape("g", { class: "cluster", ...this.looks(box) }, patch, sign, words(box.heading, x + 19, y + 16, "start"));
    this.listeners.cell(cell.element, box);
    return cell.element;
  }

  node(cell) {
    const { box, x, y, width, height } = cell;
    const isRound = ["input", "variable", "exit", "U", "IO"].includes(box.kind);
    const outline = (more) => shape("rect", { x, y, width, height, rx: isRound ? Math.min(16, height / 2) : 6, ...more });
    const copies = (box.opens?.kind === "repeat" ? [6, 3] : []).map((by) => outline({ x: x + by, y: y + by }));
    const isListing = box.words.filter((line) => line[0][0] === "code").length > 1;
    const middle = x + width / 2 + (box.opens ? 5 : 0);
    const start = middle - Math.max(...box.words.map(widthOf)) / 2;
    let top = y + (height - box.size.height) / 2 + 4;
    const lines = box.words.map((line) => {
      const isLeft = isListing && line[0][0] === "code";
      return words(line, isLeft ? start : middle, (top += heightOf(line)) - 3, isLeft ? "start" : "middle");
    });
    const sign = box.opens && shape("path", { class: "opener", d: `M${x + 8} ${y + height / 2 - 4}l4 4l-4 4` });
    const element = shape("g", { class: "node", ...this.looks(box) }, copies, outline({ class: "outline" }), sign, lines);
    const colour = box.heat ?? (/^#[0-9a-f]{6}$/i.test(box.colour) && box.colour);
    element.classList.toggle("msnb-painted", Boolean(colour));
    if (colour) element.style.setProperty("--paint", colour);
    return element;
  }

  line(line) {
    const { kind, d, arrow, climbs } = line;
    const head = arrow && shape("path", { class: "arrow", d: "M0 0l-7 -3.5v7z", transform: `translate(${arrow[0]} ${arrow[1]}) rotate(${arrow[2]})` });
    const element = shape("g", { class: climbs ? "edge msnb-climbs" : "edge", "data-kind": kind }, shape("path", { class: "way", d }), head);
    this.listeners.line(element, line);
    return element;
  }

  // As it looks now, in a file that needs no style sheet.
  toSvg(background) {
    const copy = this.svg.cloneNode(true);
    const copies = copy.querySelectorAll("*");
    this.svg.querySelectorAll("*").forEach((element, index) => {
      const style = getComputedStyle(element);
      for (const name of PAINT) copies[index].setAttribute(name, style.getPropertyValue(name));
      if (element.matches(".msnb-target")) copies[index].remove();
    });
    for (const element of [copy, ...copies]) element.removeAttribute("style");
    copy.setAttribute("style", "white-space: pre");
    copy.prepend(shape("rect", { ...this.bounds, fill: background }));
    return new XMLSerializer().serializeToString(copy);
  }
}

export async function toPng(markup) {
  const image = new Image();
  image.src = "data:image/svg+xml," + encodeURIComponent(markup);
  await image.decode();
  const scale = Math.min(2, 8000 / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

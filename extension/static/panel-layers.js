// The table of layers. A row and its box in the picture select each other, and a column sorts the one and colours both.
import { el, prose } from "./dom.js";

export const style = `
.msnb-explorer:has(.msnb-layers) > .msnb-panel { order: -1; border-top: 0; border-bottom: 1px solid var(--msnb-border); }
.msnb-explorer:has(.msnb-layers) .msnb-body { height: clamp(280px, 100vh - 590px, 520px); }
.msnb-layers-words { display: grid; gap: 3px; padding: 6px 10px; }
.msnb-explorer .msnb-layers .msnb-finding { padding: 1px 8px; border: 0; border-left: 4px solid var(--msnb-bad); border-radius: 0; text-align: left; }
.msnb-explorer .msnb-layers .msnb-finding:hover { background: var(--msnb-light); border-color: var(--msnb-bad); }
.msnb-layers-rows { position: relative; max-height: 246px; overflow: auto; font-size: 12px; }
.msnb-layers table { width: 100%; border-collapse: separate; border-spacing: 0; font-variant-numeric: tabular-nums; }
.msnb-layers :is(th, td) { padding: 1px 7px; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--msnb-border); }
.msnb-layers :is(th, td):nth-child(-n + 3) { text-align: left; }
.msnb-layers td:is(:nth-child(2), :nth-child(3)) { color: var(--msnb-muted); }
.msnb-layers th { position: sticky; top: 0; background: var(--msnb-panel); border-top: 1px solid var(--msnb-border); }
.msnb-explorer .msnb-layers :is(th, td) button { padding: 2px 0; border: 0; background: none; font-weight: inherit; }
.msnb-explorer .msnb-layers td button, .msnb-layers-gap { display: inline-block; width: 14px; padding: 0; text-align: left; }
.msnb-layers th.msnb-colouring { box-shadow: inset 0 -2px #fa8250; }
.msnb-layers th[aria-sort="descending"] button::after { content: " ▾"; }
.msnb-layers th[aria-sort="ascending"] button::after { content: " ▴"; }
.msnb-layers tbody tr { cursor: pointer; }
.msnb-layers tbody tr:hover { background: var(--msnb-panel); }
.msnb-layers tbody tr[aria-selected="true"] { background: var(--msnb-light); }
.msnb-layers tr.msnb-amiss td:first-child { box-shadow: inset 4px 0 var(--msnb-bad); }
`;

const OPEN_ROWS = 60; // levels of the tree are open, from the top, while they have no more rows than this

function treeOf(data) {
  const rows = data.rows.map((row) => ({ ...row, children: [] }));
  for (const row of rows) {
    row.parent = rows[row.parent];
    row.around = row.parent ? [...row.parent.around, row.parent] : [];
    row.parent?.children.push(row);
  }
  const upTo = (depth) => rows.filter((row) => row.around.length <= depth).length;
  for (const row of rows) row.isOpen = !row.parent || upTo(row.around.length + 1) <= OPEN_ROWS;
  return rows;
}

// The layers, side by side in the tree, that these lie in. If they are all one layer, that one.
function siblingsOver(rows) {
  const chains = [...new Set(rows)].map((row) => [...row.around, row]);
  for (let depth = 0; chains.length > 1; depth++) {
    const level = new Set(chains.map((chain) => chain[depth]));
    if (level.size > 1) return [...level].filter(Boolean);
  }
  return chains.map((chain) => chain.at(-1));
}

class Table {
  constructor(explorer, data) {
    Object.assign(this, { explorer, data, rows: treeOf(data), sort: null, selected: null });
    this.byCall = new Map(this.rows.map((row) => [row.call, row]));
    this.byNode = new Map(this.rows.flatMap((row) => row.uids.map((uid) => [uid, row])));
    this.amiss = new Set(data.findings.map(({ row }) => this.rows[row]));
    this.element = el("div", { class: "msnb-layers-rows" });
    explorer.onSelect((uid, { call, calls }) => {
      const row = this.byCall.get(call) ?? this.byNode.get(uid) ?? calls.map((each) => this.byCall.get(each)).findLast(Boolean);
      if (row && !this.isChoosing) this.select(row);
    });
  }

  // Sorted, it lists the layers that have a value, and no container whose total would only be its children's.
  get shown() {
    if (!this.sort) return this.rows.filter((row) => row.around.every((each) => each.isOpen));
    const key = (row) => row.cells[this.colour][1];
    const hasOwn = (row) => row.cells[this.colour][0] && !row.children.some((child) => child.cells[this.colour][0]);
    return this.rows.filter(hasOwn).sort((a, b) => (this.sort === "ascending" ? 1 : -1) * (key(a) - key(b)));
  }

  draw() {
    const focused = [...this.element.querySelectorAll("th button")].indexOf(document.activeElement);
    const tree = el("button", { type: "button", title: "Show the tree, in the order of the calls", onclick: () => this.sortBy(this.colour, null) }, "layer");
    const headings = this.data.columns.map(({ heading, meaning }, index) => {
      const isThis = index === this.colour;
      const onclick = () => this.sortBy(index, isThis && this.sort === "descending" ? "ascending" : "descending");
      const button = el("button", { type: "button", title: `${meaning}. Click to sort and colour by it.`, onclick }, heading);
      return el("th", { class: isThis && "msnb-colouring", "aria-sort": isThis && this.sort }, button);
    });
    const head = el("tr", {}, [tree, "class", "output"].map((each) => el("th", {}, each)), headings);
    this.element.replaceChildren(el("table", {}, el("thead", {}, head), el("tbody", {}, this.shown.map((row) => this.line(row)))));
    this.element.querySelectorAll("th button")[focused]?.focus();
  }

  line(row) {
    const toggle = (event) => {
      event.stopPropagation();
      row.isOpen = !row.isOpen;
      this.draw();
      row.element.querySelector("button").focus({ preventScroll: true });
    };
    const opener = row.children.length
      ? el("button", { type: "button", "aria-expanded": String(row.isOpen), "aria-label": `Fold or open ${row.path}`, onclick: toggle }, row.isOpen ? "▾" : "▸")
      : el("span", { class: "msnb-layers-gap" });
    const name = this.sort ? el("td", {}, row.path) : el("td", { title: row.path, style: `padding-left: ${7 + 12 * row.around.length}px` }, opener, row.name);
    const cells = row.cells.map(([text, , share], index) => {
      const percent = Math.round(100 * share);
      return el("td", { style: index === this.colour && text && `background: linear-gradient(to left, #fa825077 ${percent}%, transparent ${percent}%)` }, text);
    });
    const onkeydown = (event) => event.key === "Enter" && event.target === row.element && this.choose(row);
    const looks = { tabindex: 0, "data-path": row.path, "aria-selected": String(row === this.selected), class: this.amiss.has(row) && "msnb-amiss" };
    return (row.element = el("tr", { ...looks, onclick: () => this.choose(row), onkeydown }, name, el("td", {}, row.className), el("td", {}, row.shape), cells));
  }

  sortBy(column, order) {
    Object.assign(this, { colour: column, sort: order });
    this.draw();
    this.element.scrollTop = 0;
    if (column >= 0) this.explorer.paintBy((boxes) => boxes.map((box) => this.lookOf(box)));
  }

  // A layer's box has its value. One of several layers has their range, and part of a layer only its colour.
  lookOf({ call, uids }) {
    const { heading } = this.data.columns[this.colour];
    const rows = this.byCall.has(call) ? [this.byCall.get(call)] : siblingsOver(uids.flatMap((uid) => this.byNode.get(uid) ?? []));
    const cells = rows.map((row) => row.cells[this.colour]).filter(([text]) => text).sort((a, b) => a[1] - b[1]);
    const isPart = !this.byCall.has(call) && rows.length === 1;
    if (!cells.length || (isPart && rows[0].children.length)) return null;
    const [[least, , low], [most, , high]] = [cells[0], cells.at(-1)];
    const amount = least !== most ? `${least} to ${most}` : cells.length > 1 ? `${most} each` : most;
    return { share: (low + high) / 2, text: !isPart && `${heading} ${amount}` };
  }

  select(row) {
    this.selected = row;
    for (const each of row.around) each.isOpen = true;
    const { scrollTop, clientHeight } = this.element;
    const hadFocus = this.element.contains(document.activeElement);
    this.draw();
    if (!row.element?.isConnected) return;
    const top = row.element.offsetTop;
    this.element.scrollTop = top < scrollTop + 24 || top > scrollTop + clientHeight - 24 ? top - clientHeight / 2 : scrollTop;
    if (hadFocus) row.element.focus({ preventScroll: true });
  }

  // A layer that only hands on its input has no box, so the picture shows the one around it.
  async choose(row) {
    const { explorer } = this;
    this.select(row);
    if (!explorer.picture) await explorer.openTab(explorer.payload.opening.view);
    this.isChoosing = true;
    [row, ...row.around.toReversed()].some((each) => explorer.revealCall(each.call) || each.uids.some((uid) => explorer.reveal(uid, { select: true })));
    this.isChoosing = false;
  }
}

export function mountPanel(explorer, data) {
  const table = new Table(explorer, data);
  const columnNamed = (name) => data.columns.findIndex((column) => column.name === name);
  const finding = ({ text, row, column }) => {
    const onclick = () => (table.sortBy(columnNamed(column), null), table.choose(table.rows[row]));
    return el("button", { type: "button", class: "msnb-finding", title: "Show this layer", onclick }, prose(text));
  };
  const remarks = el("div", {}, data.summary, " ", el("span", { class: "msnb-hint" }, prose(data.remarks.join(" "))));
  explorer.panel.append(el("div", { class: "msnb-layers" }, el("div", { class: "msnb-layers-words" }, data.findings.map(finding), remarks), data.rows.length > 0 && table.element));
  table.sortBy(columnNamed(data.colour), null);
  if (data.findings.length) table.select(table.rows[data.findings[0].row]);
}

// The pane with the user's code. A place is "FILE,LINE".
import { el, withoutFolders } from "./dom.js";

const SET_UP = "It touches none of the graph's values, so it ran as plain Python before the graph, and made no nodes.";

export class SourcePane {
  // `onHover` is given the place that the pointer is on, or null.
  constructor(sources, onHover) {
    this.rows = new Map();
    this.element = el("div", { class: "msnb-source" }, sources.flatMap((file, index) => this.file(file, index, onHover)));
  }

  file(file, index, onHover) {
    const line = (text, number, isAfterGap) => {
      const place = `${index},${number}`;
      const code = el("span", {}, text);
      const remark = file.set_up.includes(number) && el("span", { class: "msnb-set-up", title: SET_UP }, "set-up");
      const listeners = { onpointerenter: () => onHover(place), onpointerleave: () => onHover(null) };
      const row = el("div", { class: isAfterGap ? "msnb-line msnb-after-gap" : "msnb-line", ...listeners }, el("span", { class: "msnb-number" }, number), remark, code);
      this.rows.set(place, { row, code, text });
      return row;
    };
    const lines = file.parts.flatMap(([first, text], part) => text.split("\n").map((each, offset) => line(each, first + offset, part && !offset)));
    return [el("div", { class: "msnb-file", title: file.name }, withoutFolders(file.name)), ...lines];
  }

  light(places) {
    for (const [place, { row }] of this.rows) row.classList.toggle("msnb-lit", places.includes(place));
  }

  // Marks one line, and these columns of it. Returns its text.
  pointAt(place, [start, end] = [0, 0]) {
    this.here?.row.classList.remove("msnb-here");
    this.here?.code.replaceChildren(this.here.text);
    this.here = this.rows.get(place);
    if (!this.here) return undefined;
    const { row, code, text } = this.here;
    const piece = (from, to) => [...text].slice(from, to).join(""); // Python counts code points
    row.classList.add("msnb-here");
    code.replaceChildren(piece(0, start), end ? el("mark", {}, piece(start, end)) : "", piece(end));
    this.scrollTo(place);
    return text;
  }

  scrollTo(place) {
    const row = this.rows.get(place)?.row;
    if (row) this.element.scrollTop = row.offsetTop - this.element.clientHeight / 2;
  }
}

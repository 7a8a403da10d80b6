// Search. The page has every box, so each match costs the same, and what was opened for the last one is folded again.
import { counted, el } from "./dom.js";

export class Search {
  constructor(explorer) {
    this.explorer = explorer;
    this.input = el("input", { type: "search", placeholder: "Search", "aria-label": "Search the graph", title: "Enter: next match. Shift+Enter: previous." });
    this.input.addEventListener("input", () => this.restart());
    this.input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      event.stopPropagation();
      this.step(event.shiftKey ? -1 : 1);
    });
    this.matches = [];
  }

  // The reader has opened or folded a box, or gone to another scene: what is open now stays so.
  settle() {
    this.before = null;
  }

  find() {
    const { picture, items } = this.explorer;
    const words = this.input.value.trim().toLowerCase();
    const textOf = (part) => (part.text ??= [part.title, part.aside, ...(part.words ?? []).flat().map(([, text]) => text)].join("\n").toLowerCase());
    const isNamed = (part) => part.call && words.includes(".") && part.path.toLowerCase().endsWith(words);
    const parts = picture ? picture.boxes.slice(1).filter((box) => box.kind !== "twin") : items.map((item) => item.part);
    this.matches = words ? parts.filter((part) => textOf(part).includes(words) || isNamed(part)) : [];
    this.index = null;
    this.light();
  }

  restart() {
    this.find();
    const count = this.matches.length;
    this.explorer.say(!this.input.value.trim() ? "" : count ? counted(count, "match", "matches") : "No match");
  }

  // A folded box is lit if it holds a match.
  light() {
    const { picture } = this.explorer;
    const lit = new Set(picture ? this.matches.map((box) => box.standIn(picture.open)) : this.matches);
    this.explorer.light("msnb-match", (item) => lit.has(item.part));
  }

  step(by) {
    const { explorer, matches } = this;
    if (!matches.length) return this.restart();
    this.index = ((this.index ?? (by > 0 ? -1 : 0)) + by + matches.length) % matches.length;
    if (explorer.picture) explorer.picture.open = new Set((this.before ??= explorer.picture.open));
    explorer.visit(matches[this.index]);
    explorer.say(`Match ${this.index + 1} of ${matches.length}`);
  }
}

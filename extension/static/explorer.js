// The explorer. Python's side, which makes the payload and the scenes, is msnb/viz/explorer.py.
// A host gives it `ask(request)` to reach the kernel, `loadPanel(name)`, and perhaps `showLine(file, line, text)`.
import { download, el } from "./dom.js";
import { codeDetails, edgeDetails, hint, monadDetails, nodeDetails } from "./details.js";
import { sanitised, toPng, Viewport } from "./picture.js";
import { PlanView } from "./sharding.js";

const PAYLOAD_VERSION = 1;
const TABS = { ir: "IR", effects: "Effects", grad: "Gradient", shard: "Sharding", text: "Text", code: "Code" };
const KEYS = "Arrows pan, + and - zoom, 0 fits, n and p step through nodes, Enter folds, [ and ] change stage, / searches";

// `picture` is the SVG of the first scene, which a notebook stores beside the payload.
export async function mount(parent, payload, host, picture) {
  try {
    if (payload.version !== PAYLOAD_VERSION) {
      throw new Error("This output was saved by another version of msnb. Run the cell again, or upgrade msnb.");
    }
    const explorer = new Explorer(payload, host, picture);
    parent.replaceChildren(explorer.root);
    await explorer.go({});
    if (payload.panel) await explorer.mountPanel(payload.panel);
    explorer.root.dataset.ready = "true";
  } catch (error) {
    const still = picture && el("img", { alt: "The graph", src: "data:image/svg+xml," + encodeURIComponent(picture) });
    parent.replaceChildren(el("p", { class: "msnb-failure" }, error.message), still || "");
  }
}

// As `scene_key` in explorer.py.
function keyOf({ stage, view, changes, collectives, page, strategies }) {
  const ofPlan = view === "shard" ? [collectives && "collectives", page && `page ${page}`] : [];
  return [`${stage} ${view}`, changes && "changes", ...ofPlan, strategies?.length && JSON.stringify(strategies)].filter(Boolean).join(" ");
}
const OF_ONE_STAGE = ["code", "shard"];
const button = (label, title, onclick, more = {}) => el("button", { type: "button", title, onclick, ...more }, label);

class Explorer {
  constructor(payload, host, picture) {
    Object.assign(this, { payload, host, picture, state: { ...payload.opening }, scene: {}, turn: 0 });
    Object.assign(this, { items: [], selected: null, marks: new Map(), listeners: [], skip: 0 });
    this.tabs = el("div", { class: "msnb-tabs", role: "tablist" }, this.makeTabs());
    this.timeline = el("div", { class: "msnb-timeline", role: "group", "aria-label": "Passes" }, this.makeSteps());
    this.changes = button("Changes", "Compare this stage with the one before", () => this.go({ changes: !this.state.changes }));
    this.monad = button("Without the monad", "Run an order that data edges alone allow", () => this.showWithoutMonad());
    this.summary = el("span", { class: "msnb-summary" });
    this.status = el("div", { class: "msnb-status", role: "status" });
    this.search = el("input", { type: "search", placeholder: "Search", "aria-label": "Search the graph" });
    this.search.addEventListener("input", () => this.lightMatches());
    this.search.addEventListener("keydown", (event) => event.key === "Enter" && this.nextMatch());
    this.source = el("div", { class: "msnb-source" }, payload.sources.flatMap((file, index) => this.makeSource(file, index)));
    this.details = el("div", { class: "msnb-details", "aria-live": "polite" });
    this.frame = el("div", { class: "msnb-frame", tabindex: 0, role: "application", "aria-label": `Graph. ${KEYS}` });
    this.frame.addEventListener("keydown", (event) => this.key(event));
    this.viewport = new Viewport(this.frame);
    this.code = el("div", { class: "msnb-code" });
    this.panel = el("div", { class: "msnb-panel" });
    this.root = el(
      "div",
      { class: "msnb-explorer", "data-lm-suppress-shortcuts": "true" },
      el("div", { class: "msnb-bar" }, this.tabs, this.monad, this.makeTools()),
      this.timeline,
      el("div", { class: "msnb-stage" }, this.changes, this.summary),
      el("div", { class: "msnb-body" }, el("div", { class: "msnb-side" }, this.source, this.details), this.frame),
      this.status,
      this.code,
      this.panel,
    );
  }

  makeTabs() {
    const open = (view) => () => {
      const stays = this.choseStage && !OF_ONE_STAGE.includes(view); // on the pass that the user picked
      this.go(stays ? { view } : { view, stage: this.payload.views[view], changes: this.payload.opening.changes && !OF_ONE_STAGE.includes(view) });
    };
    return Object.keys(TABS)
      .filter((view) => view in this.payload.views)
      .map((view) => button(TABS[view], null, open(view), { role: "tab", "data-view": view }));
  }

  makeSteps() {
    return this.payload.steps.map((step, stage) =>
      button(step.name, step.summary + (step.changed ? "" : " It changed nothing here."), () => this.goToStage(stage), {
        class: step.changed ? "msnb-step" : "msnb-step msnb-unchanged",
      }),
    );
  }

  makeTools() {
    const formats = ["SVG", "PNG", "DOT", "HTML"].map((format) => el("option", {}, format));
    const choose = ({ target }) => {
      const format = target.value.toLowerCase();
      target.value = "";
      this.export(format).catch((error) => this.say(error.message));
    };
    return el(
      "div",
      { class: "msnb-tools" },
      this.search,
      button("−", "Zoom out", () => this.viewport.zoom(0.8)),
      button("+", "Zoom in", () => this.viewport.zoom(1.25)),
      button("Fit", KEYS, () => this.viewport.fit()),
      el("select", { "aria-label": "Export", onchange: choose }, el("option", { value: "", hidden: "" }, "Export"), formats),
    );
  }

  makeSource(file, index) {
    const line = (text, number) => {
      const row = el("div", { class: "msnb-line" }, el("span", { class: "msnb-number" }, number), el("span", {}, text));
      Object.assign(row, { place: `${index},${number}`, code: text });
      row.onpointerenter = () => this.light("msnb-lit", (item) => item.places.includes(row.place), [row.place]);
      row.onpointerleave = () => this.light("msnb-lit", () => false);
      return row;
    };
    const lines = file.parts.flatMap(([first, text]) => text.split("\n").map((each, offset) => line(each, first + offset)));
    for (const [first] of file.parts.slice(1)) lines.find((row) => row.place === `${index},${first}`).classList.add("msnb-after-gap");
    return [el("div", { class: "msnb-file", title: file.name }, file.name.split(/[\\/]/).pop()), ...lines];
  }

  // What a panel may use

  ask(op, more = {}) {
    return this.host.ask({ ...more, op, explorer: this.payload.id });
  }

  mark(className, uids) {
    const wanted = new Set(uids);
    this.marks.set(className, wanted);
    this.light(className, (item) => wanted.has(item.part.uid));
  }

  onSelect(listener) {
    this.listeners.push(listener);
  }

  async reveal(uid) {
    const find = () => this.items.findLast((item) => item.part.uid === uid && !item.part.key);
    if (!find() && this.scene.folded?.length) await this.go({}, { folded: this.scene.folded, reveal: uid });
    const item = find();
    if (!item) return;
    this.bringIntoView(item);
    this.showSource(item);
  }

  async mountPanel({ name, data }) {
    if (!/^[a-z]+$/.test(name)) throw new Error("This output names a panel that msnb does not have.");
    const module = await this.host.loadPanel(`panel-${name}.js`);
    if (module.style) this.root.append(el("style", {}, module.style));
    await module.mountPanel(this, data);
  }

  // Scenes

  say(text) {
    this.status.textContent = text;
  }

  goToStage(stage) {
    const step = this.payload.steps[stage];
    if (!step) return;
    this.choseStage = true;
    const view = { code: "text", shard: "ir" }[this.state.view] ?? this.state.view;
    this.go({ stage, view, changes: step.changed && !step.first && !step.machine });
  }

  // An exported page has some plans that differ in one strategy, so there a change replaces the last.
  canSetStrategy(uid, strategy) {
    return !this.host.page || keyOf({ ...this.state, strategies: [[uid, strategy]] }) in this.payload.scenes;
  }

  setStrategy(uid, strategy) {
    const kept = this.host.page ? [] : (this.state.strategies ?? []).filter(([other]) => other !== uid);
    return this.go({ strategies: [...kept, [uid, strategy]] });
  }

  async fetchScene(state, more) {
    if (state.stage < this.payload.views.shard) state = { ...state, strategies: [] }; // they change nothing before it
    const saved = this.payload.scenes[keyOf(state)];
    if (more || !saved) return this.ask("scene", { ...state, ...more });
    const scene = JSON.parse(saved);
    return scene.parts && !scene.svg ? { ...scene, svg: this.picture } : scene;
  }

  // A scene that cannot be had leaves the present one in place, with a message.
  async go(change, more) {
    const [state, turn] = [{ ...this.state, ...change }, ++this.turn];
    this.say("Drawing…");
    const scene = await this.fetchScene(state, more).catch((error) => ({ error: error.message }));
    if (turn !== this.turn) return;
    this.say(scene.error ?? "");
    if (scene.error && this.root.dataset.scene) return;
    Object.assign(this, { state, scene, selected: null });
    this.drawControls();
    if (scene.lines) this.drawText(scene);
    else if (scene.plan) this.drawPlan(scene, "strategies" in change);
    else if (scene.svg) this.drawPicture(scene);
    this.details.replaceChildren(...this.hint());
    this.code.replaceChildren();
    this.showSource(null);
    for (const [className, uids] of this.marks) this.mark(className, uids);
    this.lightMatches();
    this.root.dataset.scene = keyOf(state);
  }

  drawControls() {
    const { stage, view, changes } = this.state;
    const step = this.payload.steps[stage];
    for (const tab of this.tabs.children) tab.setAttribute("aria-selected", tab.dataset.view === view);
    [...this.timeline.children].forEach((each, index) => each.setAttribute("aria-pressed", index === stage));
    this.changes.setAttribute("aria-pressed", Boolean(changes));
    this.changes.disabled = step.first || !step.changed || OF_ONE_STAGE.includes(view);
    this.monad.hidden = view !== "effects";
    const outcome = step.changed ? this.scene.summary && ` ${this.scene.summary}.` : " It changed nothing here.";
    const isChanged = this.state.strategies?.length && stage >= this.payload.views.shard;
    const remark = isChanged ? " Shown with the dropdowns' strategies, which are not in your code." : "";
    this.summary.replaceChildren(el("b", {}, `${step.name}: `), step.summary, el("b", {}, outcome, remark));
  }

  // An item is anything that stands for a node: a box of the picture, or a line of the text.
  item(element, part) {
    const item = { element, part, places: (part.at ?? []).map(String) };
    element.onpointerenter = () => this.light("msnb-lit", (other) => other === item, item.places);
    element.onpointerleave = () => this.light("msnb-lit", () => false);
    element.onclick = () => this.viewport.dragged || (part.key ? this.toggleFold(part.key) : this.select(item));
    return item;
  }

  drawText(scene) {
    const kinds = { "+": " msnb-added", "-": " msnb-removed" };
    this.items = scene.lines.map(([sign, text, uid, ...place]) => {
      const row = el("div", { class: "msnb-row" + (kinds[sign] ?? "") }, (this.state.changes ? `${sign} ` : "") + text);
      return this.item(row, { title: text.trim(), uid, at: place.length ? [place] : [] });
    });
    this.frame.replaceChildren(el("div", { class: "msnb-text" }, this.items.map((item) => item.element)));
    this.viewport.show(null);
  }

  drawPlan({ plan }, keepsPlace) {
    const top = keepsPlace ? this.frame.querySelector(".msnb-rows")?.scrollTop : 0;
    const view = new PlanView(this, plan);
    this.items = view.items;
    this.viewport.show(null);
    this.frame.replaceChildren(view.root);
    view.list.scrollTop = top;
  }

  drawPicture(scene) {
    const svg = sanitised(scene.svg);
    const factsOf = (element) => scene.parts[element.dataset.id] ?? {};
    const order = (element) => Number(element.dataset.id.slice(1));
    const nodes = [...svg.querySelectorAll(".node")].sort((a, b) => order(a) - order(b));
    this.items = nodes.map((element) => this.item(element, factsOf(element)));
    for (const cluster of svg.querySelectorAll(".cluster")) {
      const title = cluster.querySelector("text");
      if (title) title.onclick = () => this.viewport.dragged || this.toggleFold(factsOf(cluster).key);
    }
    for (const edge of svg.querySelectorAll(".edge")) {
      const [, , ...words] = String(scene.edges[edge.dataset.id]).split(" ");
      if (words.length && edge.querySelector("path")) this.makeExplainable(edge, words.join(" "));
    }
    this.frame.replaceChildren(svg);
    this.viewport.show(svg);
  }

  makeExplainable(edge, why) {
    const target = edge.querySelector("path").cloneNode(); // a wider, invisible line is easier to hit
    target.setAttribute("class", "msnb-target");
    edge.append(target);
    edge.classList.add("msnb-why");
    edge.setAttribute("tabindex", 0);
    edge.onclick = edge.onfocus = () => {
      this.select(null);
      edge.classList.add("msnb-selected");
      this.details.replaceChildren(...edgeDetails(why));
    };
  }

  async toggleFold(key) {
    const folded = new Set(this.scene.folded);
    if (!folded.delete(key)) folded.add(key);
    await this.go({}, { folded: [...folded] });
  }

  // Linking

  light(className, isLit, places) {
    for (const item of this.items) item.element.classList.toggle(className, isLit(item));
    for (const row of this.source.children) row.classList.toggle(className, places?.includes(row.place) ?? false);
  }

  bringIntoView({ element }) {
    if (this.viewport.svg) this.viewport.bringIntoView(element);
    else element.parentElement.scrollTop = element.offsetTop - this.frame.clientHeight / 2;
  }

  showSource(item) {
    for (const row of this.source.querySelectorAll(".msnb-line")) {
      const isHere = row.place === item?.places[0];
      if (!isHere && !row.classList.contains("msnb-here")) continue;
      row.classList.toggle("msnb-here", isHere);
      const [start, end] = (isHere && item.part.columns) || [0, 0];
      const piece = (from, to) => [...row.code].slice(from, to).join(""); // Python counts code points
      row.lastChild.replaceChildren(piece(0, start), end ? el("mark", {}, piece(start, end)) : "", piece(end));
      if (isHere) this.source.scrollTop = row.offsetTop - this.source.clientHeight / 2;
    }
  }

  select(item) {
    this.selected = item;
    for (const edge of this.frame.querySelectorAll(".edge.msnb-selected")) edge.classList.remove("msnb-selected");
    const { uid, forward, at } = item?.part ?? {};
    this.light("msnb-selected", (other) => other === item);
    this.light("msnb-linked", ({ part }) => Boolean(uid && part.uid && (part.uid === forward || part.forward === uid)));
    this.showSource(item);
    const [file, line] = at?.[0] ?? [];
    this.host.showLine?.(this.payload.sources[file], line, this.source.querySelector(".msnb-here")?.code);
    this.showCode(item);
    if (!item) return this.details.replaceChildren(...this.hint());
    const rule = this.scene.rules?.[forward ?? uid];
    const shown = nodeDetails(item.part, this.payload.sources, rule, this.valueOf(item.part));
    this.details.replaceChildren(...shown.filter(Boolean));
    if (uid) this.listeners.forEach((listener) => listener(uid));
  }

  get showsFusion() {
    const { steps } = this.payload;
    return this.state.stage === steps.length - 1 && steps.at(-1).machine && Boolean(this.scene.parts);
  }

  hint() {
    return hint(this.showsFusion ? "fuse" : this.state.view);
  }

  async showCode(item) {
    const uid = this.showsFusion && (item?.part.fused ?? item?.part.uid);
    this.code.replaceChildren();
    if (!uid) return;
    const code = await (this.payload.code ? this.payload.code[uid] : this.ask("code", { ...this.state, uid }).catch((error) => this.say(error.message)));
    if (code && item === this.selected) this.code.replaceChildren(...codeDetails(code, Boolean(item.part.fused)));
  }

  valueOf(part) {
    if (!this.payload.has_inputs || !part.values || this.state.changes) return null;
    const value = el("pre", { class: "msnb-value", title: "In a loop, its last value" }, "…");
    this.ask("values", { stage: this.state.stage, values: part.values }).then(
      (texts) => (value.textContent = texts.join("\n") || "none"),
      (error) => value.replaceChildren(el("span", { class: "msnb-hint" }, error.message)),
    );
    return value;
  }

  async showWithoutMonad() {
    try {
      this.details.replaceChildren(...monadDetails(this.payload.without_monad ?? (await this.ask("without_monad"))));
    } catch (error) {
      this.details.replaceChildren(el("p", {}, error.message));
    }
  }

  // Search and keys

  lightMatches() {
    const words = this.search.value.toLowerCase();
    if (words !== this.searched) [this.searched, this.skip] = [words, 0];
    const matches = ({ part }) => Boolean(words) && [part.title, part.detail, part.scope].join("\n").toLowerCase().includes(words);
    this.light("msnb-match", matches);
    return this.items.filter(matches);
  }

  // Only the kernel knows what is inside a fold.
  async nextMatch() {
    const [visible, skip, before] = [this.lightMatches(), this.skip++, this.scene];
    if (before.folded?.length) await this.go({}, { folded: before.folded, search: this.search.value, skip });
    const isNew = this.scene !== before;
    const count = isNew ? this.scene.matches : visible.length;
    const item = isNew ? this.items.find(({ element }) => element.dataset.id === this.scene.found) : visible[skip % count];
    this.say(item ? `Match ${(skip % count) + 1} of ${count}` : this.status.textContent || "No match");
    if (item) this.visit(item);
  }

  visit(item) {
    this.bringIntoView(item);
    this.select(item);
  }

  key(event) {
    const step = (by) => this.visit(this.items.at((this.items.indexOf(this.selected) + (this.selected ? by : 1)) % this.items.length));
    const pan = (dx, dy) => this.viewport.svg && (() => this.viewport.pan(dx, dy));
    const action = {
      ArrowLeft: pan(60, 0), ArrowRight: pan(-60, 0), ArrowUp: pan(0, 60), ArrowDown: pan(0, -60),
      "+": () => this.viewport.zoom(1.25), "=": () => this.viewport.zoom(1.25), "-": () => this.viewport.zoom(0.8),
      0: () => this.viewport.fit(), n: () => step(1), p: () => step(-1), "/": () => this.search.focus(),
      "[": () => this.goToStage(this.state.stage - 1), "]": () => this.goToStage(this.state.stage + 1),
      Enter: () => this.foldSelected(), Escape: () => this.select(null),
    }[event.key];
    if (event.target.matches("input, select, button, summary")) return; // the sharding tab's own controls
    if (!action || event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  foldSelected() {
    const key = this.selected?.part.key ?? this.selected?.part.within;
    if (key) this.toggleFold(key);
  }

  async export(format) {
    const name = `${this.payload.name}.${format}`;
    if (format === "html") return download(name, new Blob([this.host.page ?? (await this.ask("html"))], { type: "text/html" }));
    if (!this.scene.svg) throw new Error("This view is not a picture. Choose one, or export HTML.");
    if (format === "dot") {
      const { dot } = this.scene.dot ? this.scene : await this.ask("scene", { ...this.state, folded: this.scene.folded, dot: "only" });
      return download(name, new Blob([dot], { type: "text/vnd.graphviz" }));
    }
    const svg = sanitised(this.scene.svg);
    const markup = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
    download(name, format === "png" ? await toPng(svg) : markup);
  }
}

// The explorer. Python's side, which makes the payload and the scenes, is msnb/viz/explorer.py.
// A host gives it `ask(request)` to reach the kernel and `loadPanel(name)`, and perhaps `showLine(file, line, text)`,
// `openTab(payload)` and `page(payload)`. docs/architecture.md says what a panel may use.
import { Controls } from "./controls.js";
import { codeDetails, edgeDetails, hint, monadDetails, nodeDetails, ruleDetails } from "./details.js";
import { download, el } from "./dom.js";
import { equationDetails, FormulaView } from "./formula.js";
import { memoryTab } from "./memory.js";
import { Picture, toPng } from "./picture.js";
import { keyOf, OF_ONE_STAGE, Scenes } from "./scenes.js";
import { Search } from "./search.js";
import { PlanView } from "./sharding.js";
import { SourcePane } from "./source.js";
import { drawLaidOut, upgraded } from "./version-1.js";
import { Viewport } from "./viewport.js";

const PAYLOAD_VERSION = 2;
const KEYS = "Arrows pan, + and - zoom, 0 fits, 1 is actual size, n and p step through boxes, Enter opens or folds, [ and ] change stage, / searches";

// `still` has what a notebook stores beside the payload, `svg` or `text`, to show if the payload cannot be.
export async function mount(parent, payload, host, still = {}) {
  try {
    if (payload.version === 1) payload = upgraded(payload, still.svg);
    else if (payload.version !== PAYLOAD_VERSION) {
      throw new Error("This output was saved by another version of msnb. Run the cell again to explore it.");
    }
    const explorer = new Explorer(payload, host);
    parent.replaceChildren(explorer.root);
    await explorer.go({}, payload.opening.open);
    if (payload.memory) explorer.addTab("Memory", memoryTab);
    if (payload.panel) await explorer.mountPanel(payload.panel);
    explorer.root.dataset.ready = "true";
  } catch (error) {
    const shown = still.svg ? el("img", { alt: "The graph", src: "data:image/svg+xml," + encodeURIComponent(still.svg) }) : el("pre", {}, still.text);
    parent.replaceChildren(el("div", { class: "msnb-failure" }, el("p", {}, error.message), shown));
  }
}

// Keys that stay the notebook's and the browser's.
const isCommand = (event) => event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");

// Without this, an arrow on a slider would go to another cell, and an `x` would cut this one.
function keepFromNotebook(event) {
  if (!isCommand(event)) event.stopPropagation();
}

class Explorer {
  constructor(payload, host) {
    const { open, ...state } = payload.opening;
    Object.assign(this, { payload, host, state, scene: {}, turn: 0, picture: null, chosenStage: null });
    Object.assign(this, { items: [], edges: [], selected: null, marks: new Map(), listeners: [], ownTabs: new Map(), opened: new Map() });
    this.scenes = new Scenes(payload, (request) => this.ask("scene", request));
    this.source = new SourcePane(payload.sources, (place) => this.hover((item) => item.places.includes(place), [place]));
    this.search = new Search(this);
    this.details = el("div", { class: "msnb-details", "aria-live": "polite" });
    this.frame = el("div", { class: "msnb-frame", tabindex: 0, role: "application", "aria-label": `Graph. ${KEYS}` });
    this.frame.addEventListener("keydown", (event) => this.key(event));
    this.viewport = new Viewport(this.frame);
    this.controls = new Controls(this);
    this.code = el("div", { class: "msnb-code" });
    this.panel = el("div", { class: "msnb-panel" });
    this.side = el("div", { class: "msnb-side" }, this.source.element, this.details);
    const body = el("div", { class: "msnb-body" }, this.side, el("div", { class: "msnb-view" }, this.controls.trail, this.frame));
    this.root = el("div", { class: "msnb-explorer", onkeydown: keepFromNotebook }, this.controls.bars, body, this.code, this.panel);
    this.viewport.onResize = () => this.controls.makeRoom();
  }

  // What a panel may use

  ask(op, more = {}) {
    return this.host.ask({ ...more, op, explorer: this.payload.id });
  }

  say(text) {
    this.controls.status.textContent = text;
  }

  // A folded box has the class if any of its nodes has, but is dimmed only if they all are.
  mark(className, uids) {
    const wanted = new Set(uids);
    this.marks.set(className, wanted);
    const isWanted = (uid) => wanted.has(uid);
    this.light(className, ({ uids: own }) => own.length > 0 && (className === "msnb-dim" ? own.every(isWanted) : own.some(isWanted)));
  }

  // The listener is given a node's uid, or undefined, and { call, calls, uids }: see docs/architecture.md.
  onSelect(listener) {
    this.listeners.push(listener);
  }

  reveal(uid, { select = false } = {}) {
    const leaves = this.parts.filter((part) => !part.opens);
    return this.revealPart(leaves.findLast((part) => part.uid === uid) ?? leaves.find((part) => part.reads?.includes(uid)), select);
  }

  revealCall(uid, { select = true } = {}) {
    return this.revealPart(this.parts.find((part) => part.call === uid), select);
  }

  // `numbers` maps uids to amounts. A folded box has their sum, and the deepest colour goes to the largest that shows.
  paint(numbers, describe = String) {
    const amountOf = (uid) => (numbers instanceof Map ? numbers.get(uid) : numbers[uid]) ?? [];
    const looksOf = (boxes) => {
      const sums = boxes.map(({ uids }) => uids.flatMap(amountOf)).map((each) => (each.length ? each.reduce((a, b) => a + b) : null));
      const largest = Math.max(...sums) || 1;
      return sums.map((sum) => sum !== null && { share: sum / largest, text: describe(sum) });
    };
    this.paintBy(numbers && looksOf);
  }

  // For what does not add up. `looksOf` is given each box that shows as { call, uids }, and gives each a look or null.
  paintBy(looksOf) {
    this.painting = looksOf;
    if (this.picture) this.redraw();
  }

  // A tab that is no graph. `draw(explorer)` gives its element, or a promise of it.
  addTab(title, draw) {
    this.ownTabs.set(title, draw);
    this.controls.addTab(title, title);
  }

  async mountPanel({ name, data }) {
    if (!/^[a-z]+$/.test(name)) throw new Error("This output names a panel that msnb does not have.");
    const module = await this.host.loadPanel(`panel-${name}.js`);
    if (module.style) this.root.append(el("style", {}, module.style));
    await module.mountPanel(this, data);
  }

  // Scenes

  // A tab stays on the pass that the reader chose if it can, and else shows its own.
  async openTab(view) {
    if (this.ownTabs.has(view)) return this.go({ view });
    const isOfOneStage = OF_ONE_STAGE.includes(view);
    const usual = { view, stage: this.payload.views[view], changes: !("code" in this.payload.views) && this.payload.opening.changes };
    if (this.chosenStage && !isOfOneStage && (await this.go({ view, ...this.chosenStage })) !== false) return;
    if ((await this.go(usual)) === false && this.state.everything) await this.go({ ...usual, everything: false });
  }

  async goToStage(stage, changes) {
    const step = this.payload.steps[stage];
    if (!step) return;
    const view = { code: "text", formula: "ir", shard: "ir" }[this.state.view] ?? (this.ownTabs.has(this.state.view) ? "ir" : this.state.view);
    const chosen = { stage, changes: changes ?? (step.changed && !step.first && !step.machine) };
    if (await this.go({ view, ...chosen })) this.chosenStage = chosen;
  }

  // An exported page has some plans that differ in one strategy, so there a change replaces the last.
  canSetStrategy(uid, strategy) {
    return !this.host.page || keyOf({ ...this.state, strategies: [[uid, strategy]] }) in this.payload.scenes;
  }

  setStrategy(uid, strategy) {
    const kept = this.host.page ? [] : (this.state.strategies ?? []).filter(([other]) => other !== uid);
    return this.go({ strategies: [...kept, [uid, strategy]] });
  }

  // Whether it got there. A scene that cannot be had leaves the present one in place, with a message.
  async go(change, open) {
    const [state, turn] = [{ ...this.state, ...change }, ++this.turn];
    this.say("Drawing…");
    const own = this.ownTabs.get(state.view);
    const fetching = own ? (async () => ({ element: await own(this) }))() : this.scenes.get(state);
    const scene = await fetching.catch((error) => ({ error: error.message }));
    if (turn !== this.turn) return undefined;
    this.say(scene.error ?? "");
    if (scene.error && this.root.dataset.scene) return false;
    if (this.picture) this.opened.set(keyOf(this.state), this.openIds);
    Object.assign(this, { state, scene, selected: null, picture: null, items: [], edges: [], justOpened: null });
    this.viewport.show(null);
    if (scene.lines) this.drawText(scene);
    else if (scene.plan) this.drawPlan(scene, "strategies" in change);
    else if (scene.formula) this.drawFormulas(scene);
    else if (scene.svg) drawLaidOut(this, scene);
    else if (scene.boxes) this.drawPicture(scene, open ?? this.opened.get(keyOf(state)));
    else this.frame.replaceChildren(el("div", { class: "msnb-own-tab" }, scene.element));
    this.controls.update();
    this.search.settle();
    this.search.find();
    this.relight();
    this.select(null);
    this.root.dataset.scene = keyOf(state);
    return true;
  }

  get parts() {
    return this.picture?.boxes ?? this.items.map((item) => item.part);
  }

  get openIds() {
    return this.picture ? [...this.picture.open].map((box) => box.id) : undefined;
  }

  // An item is anything on the screen that stands for nodes: a box of the picture, a line of text, a row of a plan.
  item(element, part) {
    const leaves = this.picture?.open.has(part) ? [] : (part.leaves ?? [part]);
    const places = [...new Set([part, ...leaves].flatMap((leaf) => leaf.at ?? []).map(String))];
    const item = { element, part, leaves, places, uids: leaves.flatMap((leaf) => [leaf.uid ?? [], leaf.reads ?? []].flat()) };
    element.onpointerenter = () => this.hover((other) => other === item, places, part);
    element.onpointerleave = () => this.hover(() => false, []);
    element.onclick = () => this.viewport.dragged || (part.opens ? this.toggle(part.opens) : this.select(part));
    return item;
  }

  drawText(scene) {
    const kinds = { "+": " msnb-added", "-": " msnb-removed" };
    this.items = scene.lines.map(([sign, text, uid, ...place]) => {
      const row = el("div", { class: "msnb-row" + (kinds[sign] ?? "") }, (this.state.changes ? `${sign} ` : "") + text);
      return this.item(row, { title: text.trim(), uid, at: place.length ? [place] : [] });
    });
    this.frame.replaceChildren(el("div", { class: "msnb-text" }, this.items.map((item) => item.element)));
  }

  drawPlan({ plan }, keepsPlace) {
    const top = keepsPlace ? this.frame.querySelector(".msnb-rows")?.scrollTop : 0;
    const view = new PlanView(this, plan);
    this.items = view.items;
    this.frame.replaceChildren(view.root);
    view.list.scrollTop = top;
  }

  drawFormulas(scene) {
    const top = this.frame.querySelector(".msnb-formulas")?.scrollTop ?? 0;
    const view = new FormulaView(this, scene);
    this.items = view.items;
    this.frame.replaceChildren(view.root);
    view.root.scrollTop = top;
  }

  drawPicture(scene, open) {
    const cell = (element, box) => this.items.push(this.item(element, box));
    const line = (element, each) => {
      this.edges.push({ element, ends: each.ends });
      if (each.why) this.makeExplainable(element, each.why);
    };
    this.picture = new Picture(scene, open, { cell, line });
    this.drawBoxes();
    this.viewport.show(this.picture);
    this.controls.makeRoom();
    this.source.scrollTo(this.items.find(({ part }) => part.at && !part.side && part.kind !== "input" && !this.picture.open.has(part))?.places[0]);
  }

  drawBoxes() {
    const { picture, painting } = this;
    [this.items, this.edges] = [[], []];
    picture.paint(painting ?? undefined);
    picture.draw();
    this.items.sort((a, b) => a.part.id - b.part.id);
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
      this.showDetails(edgeDetails(why));
    };
  }

  // Opening and folding

  // `box` stays where it is on the screen, at the same zoom.
  redraw(box) {
    const { picture, viewport } = this;
    const before = picture.cells.get(box) ?? picture.cells.get(box?.backward[0]);
    this.drawBoxes();
    viewport.redrawn();
    const after = picture.cells.get(box) ?? picture.cells.get(box?.backward[0]);
    if (before && after) viewport.pan((before.axis - after.axis) * viewport.scale, (before.y - after.y) * viewport.scale);
    else viewport.moved ? viewport.place() : viewport.home();
    this.controls.makeRoom();
    viewport.resized();
    this.relight();
  }

  toggle(box) {
    const { open } = this.picture;
    const opens = !open.delete(box);
    for (let inner = box; opens && inner; ) {
      open.add(inner);
      const [only, other] = inner.children; // a box with one box in it would take a click and show nothing
      inner = !other && only.opens && !["composite", "repeat"].includes(only.kind) ? only : null;
    }
    this.justOpened = opens ? box : null;
    this.search.settle();
    this.redraw(box);
    this.select(box);
    this.bringIntoView(box);
  }

  // Shows a part, through any boxes that it is in, and selects it.
  visit(part) {
    this.revealPart(part, true, true);
  }

  revealPart(part, selects, redraws = false) {
    if (!part) return false;
    const shut = this.picture ? part.around.filter((box) => !this.picture.open.has(box)) : [];
    for (const box of shut) this.picture.open.add(box);
    if (this.picture && (shut.length || redraws)) this.redraw(shut[0]);
    if (this.picture && this.viewport.scale < 1) this.viewport.zoom(1 / this.viewport.scale);
    this.bringIntoView(part);
    if (selects) this.select(part);
    else this.pointAt(part);
    return true;
  }

  bringIntoView(part) {
    const cell = this.picture?.cells.get(part) ?? this.picture?.cells.get(part.backward[0]);
    const element = !this.picture && this.items.find((item) => item.part === part)?.element;
    if (cell) this.viewport.bringIntoView(cell);
    if (part.isEquation) element.scrollIntoView({ block: "nearest" });
    else if (element) element.parentElement.scrollTop = element.offsetTop - this.frame.clientHeight / 2;
  }

  // Linking

  light(className, isLit) {
    for (const item of this.items) item.element.classList.toggle(className, isLit(item));
  }

  hover(isLit, places, part) {
    this.light("msnb-lit", isLit);
    this.source.light(places);
    for (const { element, ends } of this.edges) element.classList.toggle("msnb-lit", Boolean(part) && ends.includes(part));
  }

  // New elements have none of the classes of the old, which moved or went without the pointer leaving them.
  relight() {
    this.hover(() => false, []);
    for (const [className, uids] of this.marks) this.mark(className, uids);
    this.search.light();
    this.lightSelection();
    this.picture?.cells.get(this.justOpened)?.outline?.classList.add("msnb-opened");
  }

  lightSelection() {
    const { uid, forward, opens } = this.selected ?? {};
    const isLinked = (leaf) => leaf.uid && (leaf.uid === forward || leaf.forward === uid);
    this.light("msnb-selected", (item) => item.part === this.selected);
    this.light("msnb-linked", ({ part, leaves }) => Boolean(uid) && !opens && part !== this.selected && leaves.some(isLinked));
  }

  pointAt(part) {
    const spoken = part?.at ? part : part?.leaves?.find((leaf) => leaf.at);
    const [file, line] = spoken?.at[0] ?? [];
    this.controls.showTrail(part);
    return [this.payload.sources[file], line, this.source.pointAt(`${file},${line}`, (spoken === part && part?.columns) || undefined)];
  }

  showDetails(elements) {
    this.details.replaceChildren(...elements.filter(Boolean));
  }

  select(part) {
    this.selected = part;
    for (const { element } of this.edges) element.classList.remove("msnb-selected");
    this.lightSelection();
    const place = this.pointAt(part);
    this.host.showLine?.(...place);
    this.showCode(part);
    if (!part) return this.showDetails(hint(this.subjectOfHint));
    if (part.isEquation) return this.showDetails(equationDetails(this, part));
    this.showDetails(nodeDetails(part, this.payload.sources, this.valueOf(part)));
    this.showRule(part);
    const calls = [...(part.around ?? []), part].flatMap((box) => box.call ?? []);
    const uids = (part.leaves ?? [part]).flatMap((leaf) => leaf.uid ?? []);
    for (const listener of this.listeners) listener(part.opens ? undefined : part.uid, { call: part.call, calls, uids });
  }

  get subjectOfHint() {
    if (this.showsFusion) return "fuse";
    if (this.picture?.isMirror) return this.payload.tangents ? "tangents" : "mirror";
    return this.state.view;
  }

  get showsFusion() {
    const { steps } = this.payload;
    return this.state.stage === steps.length - 1 && steps.at(-1).machine && Boolean(this.picture);
  }

  async showCode(part) {
    const group = part?.around && [...part.around, part].find((box) => box.kind === "fused");
    const uid = this.showsFusion && (group ?? part)?.uid;
    this.code.replaceChildren();
    if (!uid) return;
    const code = await (this.payload.code ? this.payload.code[uid] : this.ask("code", { ...this.state, uid }).catch((error) => this.say(error.message)));
    if (code && part === this.selected) this.code.replaceChildren(...codeDetails(code, Boolean(group)));
  }

  async showRule(part) {
    const uid = !part.opens && (part.forward ?? part.uid);
    if (!uid || !(this.picture || this.scene.rules) || !("grad" in this.payload.views)) return;
    const rule = this.scene.rules ? this.scene.rules[uid] : await this.ask("rule", { uid }).catch(() => null);
    if (rule && part === this.selected) this.details.append(ruleDetails(rule));
  }

  valueOf(part) {
    if (!part.values) return null;
    const why = (words) => el("span", { class: "msnb-hint" }, words);
    if (this.payload.lack) return why(`${this.payload.lack} to see values.`);
    const value = el("pre", { class: "msnb-value", title: "In a loop, its last value" }, "…");
    const before = this.state.changes && part.around[1] === this.picture.boxes[1];
    this.ask("values", { stage: this.state.stage, before, values: part.values }).then(
      (texts) => (value.textContent = texts.join("\n") || "none"),
      (error) => value.replaceChildren(why(error.message)),
    );
    return value;
  }

  async showWithoutMonad() {
    try {
      this.showDetails(monadDetails(this.payload.without_monad ?? (await this.ask("without_monad"))));
    } catch (error) {
      this.say(error.message);
    }
  }

  // Keys and files

  key(event) {
    const step = (by) => {
      const index = this.items.findIndex((item) => item.part === this.selected);
      this.revealPart(this.items.at((index + (index < 0 ? 1 : by)) % this.items.length)?.part, true);
    };
    const pan = (dx, dy) => this.picture && (() => this.viewport.pan(dx, dy));
    const action = {
      ArrowLeft: pan(60, 0), ArrowRight: pan(-60, 0), ArrowUp: pan(0, 60), ArrowDown: pan(0, -60),
      "+": () => this.viewport.zoom(1.25), "=": () => this.viewport.zoom(1.25), "-": () => this.viewport.zoom(0.8),
      0: () => this.viewport.fit(), 1: () => this.viewport.reset(), n: () => step(1), p: () => step(-1),
      "[": () => this.goToStage(this.state.stage - 1), "]": () => this.goToStage(this.state.stage + 1),
      "/": () => this.search.input.focus(), Enter: () => this.foldSelected(),
      Escape: () => (this.selected ? this.select(null) : this.controls.fillWindow(false)),
    }[event.key];
    if (event.target.matches("input, select, button, summary")) return; // a tab's own controls
    if (!action || isCommand(event)) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  // On a leaf it folds the box around it, which is then the selection, so Enter opens it again.
  foldSelected() {
    const box = this.selected?.opens ?? this.selected?.around?.at(-1);
    if (box?.parent) this.toggle(box);
  }

  // The payload of an explorer that opens where this one is.
  get here() {
    const opening = this.ownTabs.has(this.state.view) ? this.payload.opening : { ...this.state, open: this.openIds };
    return { ...this.payload, opening };
  }

  async export(format) {
    const save = (text, type) => download(`${this.payload.name}.${format}`, new Blob([text], { type }));
    if (format === "html") return save(this.host.page?.(this.here) ?? (await this.ask("html", { opening: this.here.opening })), "text/html");
    if (!this.picture) throw new Error("This view is not a picture. Choose one, or export HTML.");
    if (format === "dot") return save(await this.ask("dot", this.here.opening), "text/vnd.graphviz");
    const markup = this.picture.toSvg(getComputedStyle(this.root).backgroundColor);
    return format === "png" ? save(await toPng(markup), "image/png") : save(markup, "image/svg+xml");
  }
}

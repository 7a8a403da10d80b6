// The bars above the picture: tabs, tools, the timeline, the status and the breadcrumb.
import { button, el } from "./dom.js";
import { hasMore, OF_ONE_STAGE } from "./scenes.js";

const TABS = { ir: "IR", effects: "Effects", grad: "Gradient", formula: "Formula", shard: "Sharding", text: "Text", code: "Code" };
const NARROWEST_SOURCE = 210; // as in explorer.css

const press = (element, isPressed) => element.setAttribute("aria-pressed", Boolean(isPressed));

export class Controls {
  constructor(explorer) {
    const { payload } = explorer;
    this.explorer = explorer;
    this.tabs = el("div", { class: "msnb-tabs", role: "tablist" });
    for (const view of Object.keys(TABS)) if (view in payload.views) this.addTab(view, view === "grad" && payload.tangents ? "Tangents" : TABS[view]);
    const step = ({ name, summary, changed }, stage) =>
      button(name, summary + (changed ? "" : " It changed nothing here."), () => explorer.goToStage(stage), { class: changed ? "msnb-step" : "msnb-step msnb-unchanged" });
    this.timeline = el("div", { class: "msnb-timeline", role: "group", "aria-label": "Passes" }, payload.steps.map(step));
    this.changes = button("Changes", "Compare this stage with the one before", () => explorer.goToStage(explorer.state.stage, !explorer.state.changes));
    this.everything = button("All nodes", "Also show stacks, flags, and each read of a Parameter", () => explorer.go({ everything: !explorer.state.everything }));
    this.monad = button("Without the monad", "Run an order that data edges alone allow", () => explorer.showWithoutMonad());
    this.summary = el("span", { class: "msnb-summary" });
    this.status = el("span", { class: "msnb-status", role: "status" });
    this.trail = el("nav", { class: "msnb-trail", "aria-label": "Where you are" });
    this.bars = [
      el("div", { class: "msnb-bar" }, this.tabs, this.makeTools()),
      this.timeline,
      el("div", { class: "msnb-stage" }, this.changes, this.everything, this.monad, this.summary, this.status),
    ];
  }

  addTab(view, title) {
    this.tabs.append(button(title, null, () => this.explorer.openTab(view), { role: "tab", "data-view": view }));
  }

  makeTools() {
    const { explorer } = this;
    const { viewport, host } = explorer;
    const choose = async ({ target }) => {
      const format = target.value.toLowerCase();
      target.value = "";
      explorer.say("Exporting…");
      await explorer.export(format).then(() => explorer.say(""), (error) => explorer.say(error.message));
    };
    const formats = ["SVG", "PNG", "DOT", "HTML"].map((format) => el("option", {}, format));
    const actual = button("100%", "Actual size", () => viewport.reset(), { class: "msnb-zoom" });
    viewport.onZoom = (scale) => (actual.textContent = `${Math.round(100 * scale)}%`);
    this.source = button("Source", "Show or hide the source", () => this.showSource((this.wantsSource = !this.hasSource)), { "aria-pressed": "true" });
    this.hasSource = true;
    this.window = button("Expand", "Fill the window", () => this.fillWindow(!this.fillsWindow));
    return el(
      "div",
      { class: "msnb-tools" },
      explorer.search.input,
      button("−", "Zoom out", () => viewport.zoom(0.8)),
      actual,
      button("+", "Zoom in", () => viewport.zoom(1.25)),
      button("Fit", "Shrink the picture until all of it shows", () => viewport.fit()),
      this.source,
      !host.isWhole && this.window,
      host.openTab && button("New tab", "Open in a tab of its own", () => (this.fillWindow(false), host.openTab(explorer.here))),
      el("select", { "aria-label": "Export", onchange: choose }, el("option", { value: "", hidden: "" }, "Export"), formats),
    );
  }

  showSource(shows) {
    this.hasSource = shows;
    press(this.source, shows);
    this.explorer.root.classList.toggle("msnb-no-source", !shows);
  }

  // The source takes the room that the picture leaves. Until the reader says otherwise, it gives way altogether
  // to one that opens too wide.
  makeRoom() {
    const { picture, root, side, frame, viewport } = this.explorer;
    if (!root.clientWidth) return;
    const spare = root.clientWidth - (picture?.bounds.width ?? 0);
    if (picture && viewport.moved) {
      if (picture.bounds.width > frame.clientWidth) side.style.setProperty("--msnb-spare", `${spare - 16}px`);
      return;
    }
    side.style.setProperty("--msnb-spare", picture ? `${spare - (picture.isMirror ? 90 : 130)}px` : "30%");
    this.showSource(this.wantsSource ?? (spare >= NARROWEST_SOURCE - 20 || !picture));
  }

  // As a popover it is above everything, whatever the notebook does to contain its cells.
  fillWindow(fills) {
    const { root, frame } = this.explorer;
    if (fills === Boolean(this.fillsWindow)) return;
    this.fillsWindow = fills;
    press(this.window, fills);
    root.popover = fills ? "manual" : null;
    if (fills) root.showPopover();
    frame.focus({ preventScroll: true });
  }

  update() {
    const { state, payload, scene, ownTabs, picture } = this.explorer;
    const step = payload.steps[state.stage];
    for (const tab of this.tabs.children) tab.setAttribute("aria-selected", tab.dataset.view === state.view);
    [...this.timeline.children].forEach((each, index) => press(each, index === state.stage));
    press(this.changes, state.changes);
    press(this.everything, state.everything);
    this.changes.disabled = step.first || !step.changed || OF_ONE_STAGE.includes(state.view) || ownTabs.has(state.view);
    this.everything.hidden = !hasMore(state);
    this.monad.hidden = state.view !== "effects";
    this.trail.hidden = !picture;
    const hasSetUp = payload.sources.some((file) => file.set_up.length);
    const nothing = ` It changed nothing here.${hasSetUp ? " Lines marked set-up ran as Python, before the graph." : ""}`;
    const outcome = step.changed ? scene.summary && ` ${scene.summary}.` : this.explorer.turn > 1 && nothing;
    const isChanged = state.strategies?.length && state.stage >= payload.views.shard;
    const remark = isChanged ? " Shown with the dropdowns' strategies, which are not in your code." : "";
    if (state.view === "formula") this.summary.replaceChildren("Your program as equations, before it is optimized.");
    else this.summary.replaceChildren(el("b", {}, `${step.name}: `), step.summary, el("b", {}, outcome, remark));
    this.makeRoom();
  }

  // The boxes around a part. Choosing one folds what is open inside it.
  showTrail(part) {
    const { explorer } = this;
    const { picture } = explorer;
    if (!picture) return;
    const goTo = (box) => {
      const isInside = (other) => other.around.includes(box);
      const first = new Set(picture.scene.open);
      picture.open = new Set([...picture.open].filter((other) => !isInside(other) || first.has(other.id)));
      explorer.search.settle();
      explorer.redraw(box);
      if (box.parent) return explorer.visit(box);
      explorer.select(null);
      explorer.viewport.reset();
    };
    const boxes = part ? [...part.around, ...(picture.open.has(part) ? [part] : [])] : picture.boxes.slice(0, 1);
    const crumb = (box) => button(box.parent ? box.title : "graph", "Fold what is open inside it", () => goTo(box));
    this.trail.replaceChildren(...boxes.map(crumb));
  }
}

// The sharding tab. Python's side, which makes its scene, is msnb/viz/sharding.py.
import { button, counted, el, prose } from "./dom.js";
import { elided, Mesh, tiles } from "./tiles.js";

const CHOSEN = { given: "given", propagated: "propagated", searched: "found by the search", "no rule": "no rule: runs replicated" };
const figure = (number) => Number(number.toPrecision(3)).toLocaleString("en");

function scaled(amount, units) {
  const step = Math.min(units.length - 1, Math.max(0, Math.floor(Math.log10(Number(amount.toPrecision(3)) || 1) / 3)));
  return `${figure(amount / 1000 ** step)} ${units[step]}`;
}
const bytesText = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB"]);
const timeText = (seconds) => scaled(seconds * 1e9, ["ns", "µs", "ms", "s"]);

// As Python writes it, so that it can be typed into `shard`.
const tupleText = (items) => `(${items.map((item) => (Array.isArray(item) ? tupleText(item) : item)).join(", ")}${items.length === 1 ? "," : ""})`;

export class PlanView {
  constructor(explorer, plan) {
    Object.assign(this, { explorer, plan, mesh: new Mesh(plan.mesh), redraws: [] });
    this.items = plan.rows.map((row) => explorer.item(this.row(row), row));
    const none = !plan.rows.length && el("p", { class: "msnb-hint" }, "No collectives: the devices exchange nothing.");
    this.list = el("div", { class: "msnb-rows" }, this.items.map((item) => item.element), none);
    this.root = el("div", { class: "msnb-plan" }, this.totals(), this.controls(), this.code(), this.list);
    this.pick(explorer.device ?? null);
  }

  get device() {
    return this.explorer.device;
  }

  pick(device) {
    this.explorer.device = Number.isInteger(device) && device >= 0 && device < this.plan.devices ? device : null;
    if (document.activeElement !== this.picker) this.picker.value = this.device ?? "";
    this.root.classList.toggle("msnb-picked", this.device !== null);
    this.redraws.forEach((redraw) => redraw());
  }

  // An element whose contents depend on the device that is picked.
  following(className, contents) {
    const element = el("div", { class: className });
    this.redraws.push(() => element.replaceChildren(...contents()));
    return element;
  }

  totals() {
    const { totals, original, devices } = this.plan;
    const total = (name, label, text, remark) => {
      const ratio = original && totals[name] / original[name];
      const isChanged = original && text(totals[name]) !== text(original[name]);
      const change = isChanged && el("span", { class: ratio > 1 ? "msnb-worse" : "msnb-better" }, `${ratio > 1 ? "▲" : "▼"} was ${text(original[name])}`);
      return el("div", { "data-total": name }, el("div", { class: "msnb-hint" }, label), el("b", {}, text(totals[name])), " ", change, el("div", { class: "msnb-hint" }, remark));
    };
    const parts = Object.entries(totals.parts).map(([name, seconds]) => `${name} ${Math.round((100 * seconds) / (totals.seconds || 1))}%`);
    const kinds = Object.entries(totals.kinds).map(([kind, count]) => `${count} ${kind}`);
    const sent = kinds.length ? `${bytesText(totals.traffic)} in all, by ${kinds.join(", ")}` : "no collectives";
    return el(
      "div",
      { class: "msnb-totals" },
      total("seconds", "Time, by the cost model", timeText, parts.join(", ")),
      total("traffic", totals.exact ? "Sent by each device" : "Sent by each, if all runs once", (bytes) => bytesText(bytes / devices), sent),
      total("memory", "Peak memory of each device", bytesText, totals.parameters > 0 && `${bytesText(totals.parameters)} of it Parameters`),
    );
  }

  controls() {
    const { explorer, plan } = this;
    const turn = (label, title, page) => button(label, title, () => explorer.go({ page }), { disabled: page < 0 || page >= plan.pages });
    const { collectives } = explorer.state;
    const limits = { type: "number", min: 0, max: plan.devices - 1, placeholder: "all", "aria-label": "Device" };
    this.picker = el("input", { ...limits, oninput: () => this.pick(this.picker.valueAsNumber) });
    return el(
      "div",
      { class: "msnb-controls" },
      el("label", { title: plan.mode }, "Device ", this.picker, ` of ${plan.devices.toLocaleString("en")}`),
      button("Its graph", "The graph that each device runs, on its own shards", () => explorer.go({ view: "ir" })),
      button("Only collectives", null, () => explorer.go({ collectives: !collectives, page: 0 }), { "aria-pressed": String(Boolean(collectives)) }),
      plan.original && button("Reset", "Back to the strategies of the code", () => explorer.go({ strategies: [] })),
      plan.pages > 1 && el("span", { class: "msnb-pages" }, turn("‹", "Previous page", plan.page - 1), ` ${plan.page + 1} of ${plan.pages} `, turn("›", "Next page", plan.page + 1)),
    );
  }

  // The lines that make the changes hold for the program itself.
  code() {
    const text = (this.plan.code ?? []).join("\n");
    if (!text) return null;
    const lines = el("pre", { "aria-label": "Code that keeps this plan" }, text);
    const copy = () => {
      getSelection().selectAllChildren(lines); // a page that may not use the clipboard can still do this
      navigator.clipboard?.writeText(text).catch(() => {});
    };
    const label = el("span", { class: "msnb-hint" }, "To keep this plan, run this before the call:");
    return el("div", { class: "msnb-controls msnb-keep" }, label, el("button", { type: "button", onclick: copy }, "Copy"), lines);
  }

  row(row) {
    const drawn = (tensors) => tensors.map((tensor) => tiles(this.mesh, tensor, this.device, (rank) => this.pick(rank === this.device ? null : rank)));
    const flow = () => (row.tensors ? drawn(row.tensors) : [...drawn(row.operands), el("span", { class: "msnb-arrow" }, "→"), ...drawn(row.results)]);
    const line = row.at?.[0] && `line ${row.at[0][1]}`;
    const head = [el("b", {}, row.title), el("span", { class: "msnb-hint" }, [row.forward && "backward", line].filter(Boolean).join(", "))];
    return el(
      "section",
      { class: row.over ? "msnb-card msnb-collective" : "msnb-card" },
      el("header", {}, head, row.over ? this.traffic(row) : row.strategy && this.strategy(row)),
      row.detail && el("p", {}, prose(row.detail)),
      row.over && this.following("msnb-groups", () => this.groups(row.over)),
      this.following("msnb-flow", flow),
      row.others?.length > 0 && el("details", {}, el("summary", {}, "Its other tensors, and those of its backward pass"), this.following("msnb-flow", () => drawn(row.others))),
    );
  }

  traffic({ bytes, once, sized }) {
    const remark = (once ? "" : ", each time it runs") + (sized ? "" : ", for each 1 of an unknown size");
    return el("span", { class: "msnb-bytes", title: `${bytes.toLocaleString("en")} bytes` }, `${bytesText(bytes)} in all, ${bytesText(bytes / this.plan.devices)} from each${remark}`);
  }

  groups(over) {
    const { mesh, device } = this;
    const others = mesh.besides(over);
    const [count, own] = [mesh.count(others), device === null ? null : mesh.position(others, device)];
    const group = (index) => (index === null ? "…" : el("code", { class: index === own && "msnb-own" }, `{${mesh.groupText(over, mesh.first(others, index), 8)}}`));
    return [`${counted(count, "group")} of ${mesh.count(over).toLocaleString("en")}:`, ...elided(count, own).map(group)];
  }

  strategy(row) {
    const { explorer } = this;
    const present = JSON.stringify(row.strategy);
    const select = el("select", { "aria-label": `Strategy of ${row.title}`, "data-operator": row.operator });
    const fill = (strategies) => {
      const texts = new Set([...strategies.map((each) => JSON.stringify(each)), present]);
      const free = row.chosen === "given" && el("option", { value: "null" }, "leave it to the planner");
      select.replaceChildren(...[...texts].map((text) => el("option", { value: text }, tupleText(JSON.parse(text)))), free || "");
      select.value = present;
      for (const option of select.options) option.disabled = !option.selected && !explorer.canSetStrategy(row.operator, JSON.parse(option.value));
      select.disabled = strategies.length > 0 && select.length === 1;
    };
    fill(this.plan.choices[row.choices] ?? []);
    if (row.choices === null && !explorer.host.page) {
      let asked;
      const ask = () => explorer.ask("strategies", { ...explorer.state, operator: row.operator }).then(fill, (error) => explorer.say(error.message));
      select.onfocus = select.onpointerenter = () => (asked ??= ask());
    }
    select.onchange = async () => {
      await explorer.setStrategy(row.operator, JSON.parse(select.value));
      select.value = present; // if it is still shown, the change was refused
      explorer.frame.querySelector(`[data-operator="${Number(row.operator)}"]`)?.focus({ preventScroll: true });
    };
    const isChanged = explorer.state.strategies?.some(([uid, strategy]) => uid === row.operator && strategy);
    return el("span", { class: "msnb-strategy" }, el("span", { class: isChanged ? "msnb-changed" : "msnb-hint" }, isChanged ? "changed here" : CHOSEN[row.chosen]), " ", select);
  }
}

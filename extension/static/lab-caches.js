// JupyterLab's side panel: each compiled function, and why it was compiled. Python's side is msnb/viz/caches.py.
import { counted, el, prose } from "./dom.js";

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><g class="jp-icon3" fill="#616161">
<circle cx="5" cy="5" r="3"/><circle cx="19" cy="5" r="3"/><circle cx="12" cy="18" r="4"/>
<path d="M4 5l7 13h2l7-13h-2l-6 11L6 5z"/></g></svg>`;
const GONE = ["restarting", "autorestarting", "terminating", "dead"];

function describeEntry({ number, arguments: given, reason, calls, nodes }) {
  const size = nodes === undefined ? "no longer kept" : `${counted(nodes, "node")}, ${counted(calls, "call")}`;
  const call = given && el("code", {}, given.join(", ") || "no arguments");
  return el("li", { value: number }, el("div", {}, prose(reason)), call, el("div", { class: "msnb-hint" }, size));
}

// `closed` has the ids of those that the reader has closed, which stay so when the list is made again.
function describeCache({ id, name, compilations, entries }, closed) {
  const ontoggle = ({ target }) => (target.open ? closed.delete(id) : closed.add(id));
  const times = compilations === 1 ? "once" : counted(compilations, "time");
  return el(
    "details",
    { open: !closed.has(id) && "", ontoggle },
    el("summary", {}, el("b", {}, name), ` compiled ${times}`),
    el("ol", {}, entries.map(describeEntry)),
  );
}

export function sidePanel(Widget, LabIcon, notebooks, executed, askKernel) {
  const list = el("div");
  const panel = new Widget({ node: el("div", { class: "msnb-caches" }, el("h3", {}, "Compiled functions"), list) });
  panel.id = "msnb-caches";
  Object.assign(panel.title, { icon: new LabIcon({ name: "msnb:graph", svgstr: ICON }), caption: "Compiled functions (msnb)" });
  const closed = new Set();
  let turn = 0; // an answer to any but the latest question is out of date
  const show = (caches) => {
    const none = el("p", { class: "msnb-hint" }, prose("None yet. Run `%load_ext msnb`, then call a compiled function."));
    list.replaceChildren(...(caches.length ? caches.map((cache) => describeCache(cache, closed)) : [none]));
  };
  const refresh = async () => {
    if (!panel.isVisible) return;
    const mine = ++turn;
    const caches = await askKernel(notebooks.currentWidget, { op: "caches" }).catch(() => []);
    if (mine === turn) show(caches);
  };
  const clear = () => {
    turn++;
    show([]);
  };
  // The other kernel may be busy, and until it answers this one's list would pass for its own.
  const startOver = () => {
    turn++;
    list.replaceChildren(el("p", { class: "msnb-hint" }, "Waiting for the kernel."));
    refresh();
  };
  const onStatus = (_, status) => GONE.includes(status) && clear();
  let session;
  const follow = () => {
    session?.statusChanged.disconnect(onStatus);
    session?.kernelChanged.disconnect(startOver);
    session = notebooks.currentWidget?.sessionContext;
    session?.statusChanged.connect(onStatus);
    session?.kernelChanged.connect(startOver);
    startOver();
  };
  panel.onAfterShow = refresh;
  notebooks.currentChanged.connect(follow);
  executed.connect(refresh);
  follow();
  return panel;
}

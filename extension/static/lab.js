// The JupyterLab plugin: the renderer, the side panel, and the highlighted line in a cell's editor.
import { el, prose } from "./dom.js";
import { mount } from "./explorer.js";
import { unwrap } from "./hosts.js";

const MIME_TYPE = "application/vnd.msnb.explorer+json";
const NO_KERNEL = "That needs msnb in a running kernel. Run the cell again.";
const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><g class="jp-icon3" fill="#616161">
<circle cx="5" cy="5" r="3"/><circle cx="19" cy="5" r="3"/><circle cx="12" cy="18" r="4"/>
<path d="M4 5l7 13h2l7-13h-2l-6 11L6 5z"/></g></svg>`;

// Each request opens a comm, which the kernel closes with its reply. So a restart leaves nothing stale.
async function askKernel(notebook, request) {
  const kernel = notebook?.sessionContext.session?.kernel;
  if (!kernel) throw new Error(NO_KERNEL);
  const comm = kernel.createComm("msnb");
  comm.commsOverSubshells = "disabled"; // wait for the running cell, rather than run beside it
  let reply = {};
  comm.onClose = (message) => (reply = message.content.data);
  await comm.open(request).done.catch(() => {});
  return unwrap("result" in reply || "error" in reply ? reply : { error: NO_KERNEL });
}

function lineHighlighter({ EditorView, Decoration }, { StateEffect, StateField }) {
  const show = StateEffect.define();
  const mark = Decoration.line({ class: "msnb-editor-line" });
  const field = StateField.define({
    create: () => Decoration.none,
    update(marks, { effects, docChanged, state }) {
      const line = effects.find((effect) => effect.is(show))?.value;
      if (line === undefined) return docChanged ? Decoration.none : marks;
      return line >= 1 && line <= state.doc.lines ? Decoration.set(mark.range(state.doc.line(line).from)) : Decoration.none;
    },
    provide: (self) => EditorView.decorations.from(self),
  });
  let last;
  return (notebook, file, line, text) => {
    if (last && !last.isDisposed) last.editor.dispatch({ effects: show.of(0) });
    // A cell that ran before msnb was loaded, or under nbclient, is known only by its number.
    const isIt = ({ model }) => (file.cell ? model.id === file.cell : file.name === `Cell In[${model.executionCount}]`);
    const isUnedited = ({ editor }) => editor?.getLine(line - 1) === text;
    last = file && notebook?.content.widgets.find((cell) => isIt(cell) && isUnedited(cell))?.editor;
    if (!last) return;
    if (!last.editor.state.field(field, false)) last.injectExtension(field);
    last.editor.dispatch({ effects: show.of(line) });
  };
}

function describeCache(cache) {
  const entry = ({ arguments: given, reason, calls, nodes }) =>
    el("li", {}, el("code", {}, given.join(", ") || "no arguments"), el("div", {}, prose(reason)),
      el("div", { class: "msnb-hint" }, `${nodes} nodes, ${calls} ${calls === 1 ? "call" : "calls"}`));
  const times = cache.compilations === 1 ? "once" : `${cache.compilations} times`;
  return el(
    "details",
    { open: "" },
    el("summary", {}, el("b", {}, cache.name), ` compiled ${times}`),
    el("ul", {}, cache.entries.map(entry)),
    cache.reasons.length > cache.entries.length && el("ol", {}, cache.reasons.map((reason) => el("li", {}, prose(reason)))),
  );
}

function sidePanel(Widget, LabIcon, notebooks, executed) {
  const list = el("div");
  const panel = new Widget({ node: el("div", { class: "msnb-caches" }, el("h3", {}, "Compiled functions"), list) });
  panel.id = "msnb-caches";
  Object.assign(panel.title, { icon: new LabIcon({ name: "msnb:graph", svgstr: ICON }), caption: "Compiled functions (msnb)" });
  let turn = 0;
  const refresh = async () => {
    if (!panel.isVisible) return;
    const mine = ++turn;
    const caches = await askKernel(notebooks.currentWidget, { op: "caches" }).catch(() => []);
    const none = el("p", { class: "msnb-hint" }, prose("None yet. Run `%load_ext msnb`, then call a compiled function."));
    if (mine === turn) list.replaceChildren(...(caches.length ? caches.map(describeCache) : [none]));
  };
  panel.onAfterShow = refresh;
  notebooks.currentChanged.connect(refresh);
  executed.connect(refresh);
  return panel;
}

export async function makePlugin(shared) {
  const names = ["@lumino/widgets", "@jupyterlab/rendermime", "@jupyterlab/notebook", "@jupyterlab/ui-components", "@codemirror/view", "@codemirror/state"];
  const [{ Widget }, { IRenderMimeRegistry }, { INotebookTracker, NotebookActions }, { LabIcon }, view, state] =
    await Promise.all(names.map(shared));
  const highlight = lineHighlighter(view, state);

  function activate(app, renderers, notebooks) {
    document.head.append(el("link", { rel: "stylesheet", href: new URL("explorer.css", import.meta.url).href }));
    class Renderer extends Widget {
      renderModel({ data }) {
        const notebook = () => notebooks.find((panel) => panel.node.contains(this.node)) ?? notebooks.currentWidget;
        const host = {
          ask: (request) => askKernel(notebook(), request),
          showLine: (...place) => highlight(notebook(), ...place),
          loadPanel: (name) => import(`./${name}`),
        };
        return mount(this.node, data[MIME_TYPE], host, data["image/svg+xml"] && [data["image/svg+xml"]].flat().join(""));
      }
    }
    // It is `safe`, so it shows in untrusted notebooks too: it takes only text and shapes from the payload.
    renderers.addFactory({ safe: true, mimeTypes: [MIME_TYPE], createRenderer: () => new Renderer() }, 0);
    app.shell.add(sidePanel(Widget, LabIcon, notebooks, NotebookActions.executed), "right", { rank: 900 });
  }
  return { id: "msnb:explorer", autoStart: true, requires: [IRenderMimeRegistry, INotebookTracker], activate };
}

// The JupyterLab plugin: the renderer, the side panel, and the highlighted line in a cell's editor.
import { el } from "./dom.js";
import { mount } from "./explorer.js";
import { unwrap } from "./hosts.js";
import { sidePanel } from "./lab-caches.js";
import { slidersFactory } from "./lab-sliders.js";

const MIME_TYPE = "application/vnd.msnb.explorer+json";
const NO_KERNEL = "That needs msnb in a running kernel. Run the cell again.";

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

export async function makePlugin(shared) {
  const names = ["@lumino/widgets", "@jupyterlab/rendermime", "@jupyterlab/notebook", "@jupyterlab/ui-components", "@codemirror/view", "@codemirror/state"];
  const [{ Panel, Widget }, { IRenderMimeRegistry }, { INotebookTracker, NotebookActions }, { LabIcon }, view, state] =
    await Promise.all(names.map(shared));
  const highlight = lineHighlighter(view, state);

  function activate(app, renderers, notebooks) {
    for (const sheet of ["explorer.css", "picture.css", "memory.css", "formula.css"]) document.head.append(el("link", { rel: "stylesheet", href: new URL(sheet, import.meta.url).href }));
    const hostFor = (notebook) => ({
      ask: (request) => askKernel(notebook(), request),
      showLine: (...place) => highlight(notebook(), ...place),
      loadPanel: (name) => import(`./${name}`),
    });
    const openTab = (notebook, payload) => {
      const tab = new Widget({ node: el("div", { class: "msnb-whole-tab" }) });
      tab.id = `msnb-tab-${Math.random()}`;
      Object.assign(tab.title, { label: `Graph of ${payload.name}`, closable: true });
      tab.onCloseRequest = () => tab.dispose();
      app.shell.add(tab, "main");
      app.shell.activateById(tab.id);
      return mount(tab.node, payload, { ...hostFor(() => notebook), isWhole: true });
    };
    class Renderer extends Widget {
      renderModel({ data }) {
        const notebook = () => notebooks.find((panel) => panel.node.contains(this.node)) ?? notebooks.currentWidget;
        const hasTabs = "mode" in app.shell; // Notebook 7 shows one document
        const host = { ...hostFor(notebook), openTab: hasTabs && ((payload) => openTab(notebook(), payload)) };
        const [svg, text] = ["image/svg+xml", "text/plain"].map((type) => [data[type] ?? ""].flat().join(""));
        return mount(this.node, data[MIME_TYPE], host, { svg, text });
      }
    }
    // It is `safe`, so it shows in untrusted notebooks too: it takes only text and shapes from the payload.
    renderers.addFactory({ safe: true, mimeTypes: [MIME_TYPE], createRenderer: () => new Renderer() }, 0);
    renderers.addFactory(slidersFactory(Panel, Widget, notebooks), -20); // ahead of ipywidgets' own
    app.shell.add(sidePanel(Widget, LabIcon, notebooks, NotebookActions.executed, askKernel), "right", { rank: 900 });
  }
  return { id: "msnb:explorer", autoStart: true, requires: [IRenderMimeRegistry, INotebookTracker], activate };
}

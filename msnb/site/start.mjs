// JupyterLite's kernel takes this file for Pyodide's own. It starts Pyodide, and gives Python a Graphviz.
import { loadPyodide as loadPlainPyodide } from "./pyodide.mjs";
import { instance } from "./viz.js";

// The same requests and answers as msnb/viz/pictures/layout_worker.py has, where there are processes.
async function startGraphviz() {
  let graphviz = await instance();
  function answer(request) {
    const { graphs, format } = JSON.parse(request);
    try {
      return JSON.stringify({ outputs: graphs.map((graph) => graphviz.renderString(graph, { format })) });
    } catch (error) {
      instance().then((fresh) => (graphviz = fresh)); // after a crash, its memory cannot be trusted
      return JSON.stringify({ error: String(error) });
    }
  }
  return { answer };
}

export async function loadPyodide(options) {
  // The kernel installs jedi unless it is listed. It is large, and can wait for the first press of Tab.
  const packages = options.packages.filter((name) => name !== "jedi");
  const [pyodide, graphviz] = await Promise.all([loadPlainPyodide({ ...options, packages }), startGraphviz()]);
  pyodide.registerJsModule("msnb_graphviz", graphviz);
  const here = new URL(".", import.meta.url).href;
  pyodide.pyimport("msnb.site.kernel").prepare(here, JSON.stringify(pyodide.lockfile.packages));
  return pyodide;
}

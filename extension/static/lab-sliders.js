// The output of `--interact`. A widget lives only as long as its kernel, so the output also has the result of
// the first run, which is shown whenever the sliders cannot be. Python's side is msnb/notebook/sliders.py.
import { el, prose } from "./dom.js";

const MIME_TYPE = "application/vnd.msnb.sliders+json";
const WIDGET = "application/vnd.jupyter.widget-view+json";
const STYLE = `.msnb-sliders:has(.widget-slider) > .msnb-saved, .msnb-sliders:not(:has(.widget-slider)) > .msnb-live { display: none; }
.msnb-saved > p { margin: 4px 0; color: var(--jp-ui-font-color2); }`;

// A new figure has no height until it is decoded, and for that moment all below it would jump up.
function holdHeight(node) {
  let [height, timer] = [0, null];
  const release = () => (node.style.minHeight = "");
  const hasFigure = (each) => each.querySelector?.("img") || each.nodeName === "IMG";
  new ResizeObserver(() => (height = node.offsetHeight)).observe(node);
  new MutationObserver((changes) => {
    if (!changes.some((change) => [...change.removedNodes].some(hasFigure))) return;
    node.style.minHeight = `${height}px`;
    clearTimeout(timer);
    timer = setTimeout(release, 1000);
  }).observe(node, { childList: true, subtree: true });
}

export function slidersFactory(Panel, Widget, notebooks) {
  document.head.append(el("style", {}, STYLE));

  class Renderer extends Panel {
    renderModel(model) {
      this.model = model;
      this.addClass("msnb-sliders");
      if (this.isAttached) this.draw();
      return Promise.resolve();
    }

    // Only the notebook's own registry can reach its kernel's widgets, and which notebook that is shows once it is attached.
    onAfterAttach() {
      if (this.model !== this.drawn) this.draw();
    }

    // As a page loads, ipywidgets puts in a factory that knows the kernel. It sends no signal, and cannot find a renderer in here.
    async followFactory(registry) {
      const [factory, model] = [registry.getFactory(WIDGET), this.drawn];
      for (let tries = 0; tries < 120; tries++) {
        await new Promise((resolve) => setTimeout(resolve, 500));
        if (this.isDisposed || this.drawn !== model || this.node.querySelector(".widget-slider")) return;
        if (registry.getFactory(WIDGET) !== factory) return this.draw();
      }
    }

    draw() {
      const { data, trusted } = (this.drawn = this.model);
      const notebook = notebooks.find((panel) => panel.node.contains(this.node)) ?? notebooks.currentWidget;
      const registry = notebook?.content.rendermime;
      const add = (parent, bundle, metadata = {}) => {
        const type = registry?.preferredMimeType(bundle, trusted ? "any" : "ensure");
        if (!type) return;
        const renderer = registry.createRenderer(type);
        parent.addWidget(renderer);
        renderer.renderModel(registry.createModel({ data: bundle, metadata, trusted }));
      };
      [...this.widgets].forEach((widget) => widget.dispose());
      const [live, saved] = ["msnb-live", "msnb-saved"].map((name) => {
        const part = new Panel();
        part.addClass(name);
        this.addWidget(part);
        return part;
      });
      holdHeight(live.node);
      if (data[WIDGET]) add(live, { [WIDGET]: data[WIDGET] });
      if (registry) this.followFactory(registry);
      const { caption, outputs } = data[MIME_TYPE];
      saved.addWidget(new Widget({ node: el("p", {}, prose(caption)) }));
      for (const output of outputs) add(saved, output.data, output.metadata);
    }
  }
  return { safe: true, mimeTypes: [MIME_TYPE], createRenderer: () => new Renderer() };
}

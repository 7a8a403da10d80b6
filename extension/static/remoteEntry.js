// What JupyterLab loads. It is the container that webpack would generate, written by hand so that
// installing needs no Node. `init` is given JupyterLab's own modules, and `get` returns our plugin.
(() => {
  const base = document.currentScript.src;
  let scope;
  const shared = async (name) => {
    const [module] = Object.values(scope[name]);
    return (await module.get())();
  };
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.msnb = {
    init(shareScope) {
      scope = shareScope;
    },
    async get() {
      const { makePlugin } = await import(new URL("lab.js", base).href);
      const plugin = await makePlugin(shared);
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();

// Outputs in version 1 of the saved format. Their scenes are plain JSON, and a picture is one SVG, laid out whole.
import { el, shape } from "./dom.js";

// The payload in today's form. The first scene's picture is stored beside it, as `svg`.
export function upgraded(payload, svg) {
  const scenes = Object.entries(payload.scenes).map(([key, text]) => [key, JSON.parse(text)]);
  for (const [, scene] of scenes) if (scene.parts) scene.svg ??= svg;
  return {
    ...payload,
    version: 2,
    scenes: Object.fromEntries(scenes),
    sources: payload.sources.map((file) => ({ ...file, set_up: [] })),
    lack: "An earlier release saved this. Run the cell again",
  };
}

const TAGS = new Set("svg g rect path polygon polyline ellipse text".split(" "));
const ATTRIBUTES = new Set(
  ("x y width height rx ry cx cy d points viewBox transform fill stroke stroke-width stroke-dasharray " +
    "font-family font-size font-weight text-anchor").split(" "),
);
const PLAIN_VALUE = /^(?:[\w\s#.,+-]|(?:scale|rotate|translate)\(|\))*$/; // so never url(...)

// A notebook may come from anyone, so its SVG is rebuilt from shapes and text. `onPart` hears of each that has an id.
function rebuilt(source, onPart) {
  const safe = [...source.attributes].filter(({ name, value }) => ATTRIBUTES.has(name) && PLAIN_VALUE.test(value));
  const inside = [...source.children].filter((child) => TAGS.has(child.localName)).map((child) => rebuilt(child, onPart));
  const element = shape(source.localName, Object.fromEntries(safe.map(({ name, value }) => [name, value])), source.localName === "text" ? source.textContent : inside);
  if (source.id) onPart(element, source.id);
  return element;
}

export function drawLaidOut(explorer, { svg, parts, edges }) {
  const root = new DOMParser().parseFromString(String(svg), "image/svg+xml").documentElement;
  if (root.localName !== "svg") throw new Error("The saved picture is damaged. Run the cell again.");
  const picture = rebuilt(root, (element, id) => {
    const why = edges[id]?.split(" ").slice(2).join(" ");
    if (why) explorer.makeExplainable(element, why);
    if (!parts[id] || id.startsWith("cluster")) return;
    const { detail, ...part } = parts[id];
    explorer.items.push(explorer.item(element, { ...part, type: detail }));
  });
  explorer.frame.replaceChildren(el("div", { class: "msnb-own-tab msnb-laid-out" }, picture));
}

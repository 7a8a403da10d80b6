// The picture: an SVG that is safe to show, and can be panned and zoomed.

const SVG = "http://www.w3.org/2000/svg";
const TAGS = new Set("svg g rect path polygon polyline ellipse text".split(" "));
const ATTRIBUTES = new Set(
  ("x y width height rx ry cx cy d points viewBox transform fill stroke stroke-width stroke-dasharray " +
    "font-family font-size font-weight text-anchor").split(" "),
);
const PLAIN_VALUE = /^(?:[\w\s#.,+-]|(?:scale|rotate|translate)\(|\))*$/; // so never url(...)
const READABLE_SCALE = 0.6;
const SMALLEST_FIRST_SCALE = 0.45; // a picture that needs less to be seen whole opens on its top, and says so

// A notebook may come from anyone, so its SVG is rebuilt from shapes and text, and all else is dropped.
export function sanitised(markup) {
  const copy = (source) => {
    const element = document.createElementNS(SVG, source.localName);
    for (const { name, value } of source.attributes) {
      if (ATTRIBUTES.has(name) && PLAIN_VALUE.test(value)) element.setAttribute(name, value);
    }
    const kind = source.getAttribute("class");
    if (["node", "edge", "cluster"].includes(kind)) {
      element.classList.add(kind);
      element.dataset.id = source.id;
    }
    if (source.localName === "text") element.textContent = source.textContent;
    else element.append(...[...source.children].filter((child) => TAGS.has(child.localName)).map(copy));
    return element;
  };
  const root = new DOMParser().parseFromString(String(markup), "image/svg+xml").documentElement;
  if (root.localName !== "svg") throw new Error("The saved picture is damaged. Run the cell again.");
  return copy(root);
}

export async function toPng(svg) {
  const image = new Image();
  image.src = "data:image/svg+xml," + encodeURIComponent(new XMLSerializer().serializeToString(svg));
  await image.decode();
  const scale = Math.min(2, 8000 / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

export class Viewport {
  constructor(frame) {
    Object.assign(this, { frame, svg: null, x: 0, y: 0, scale: 1, moved: false, dragged: false });
    new ResizeObserver(() => this.moved || this.fit(SMALLEST_FIRST_SCALE)).observe(frame);
    frame.addEventListener("pointerdown", (event) => this.drag(event));
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  show(svg) {
    this.svg = svg;
    this.frame.classList.remove("msnb-goes-on");
    if (!svg) return;
    ({ width: this.width, height: this.height } = svg.viewBox.baseVal);
    svg.setAttribute("width", this.width);
    svg.setAttribute("height", this.height);
    this.frame.style.setProperty("--msnb-picture-height", `${this.height + 16}px`);
    this.frame.style.setProperty("--msnb-readable-height", `${this.height * Math.min(READABLE_SCALE, this.across() || 1)}px`);
    this.fit(SMALLEST_FIRST_SCALE);
    this.moved = false;
  }

  across() {
    return Math.min(1.15, this.frame.clientWidth / this.width);
  }

  fit(smallest = 0) {
    const { clientWidth, clientHeight } = this.frame;
    if (!this.svg || !clientWidth) return;
    const whole = clientHeight / this.height;
    this.scale = Math.min(this.across(), whole < smallest ? READABLE_SCALE : whole);
    this.x = (clientWidth - this.width * this.scale) / 2;
    this.y = Math.max(0, (clientHeight - this.height * this.scale) / 2);
    this.place();
  }

  place() {
    this.svg.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
    this.frame.classList.toggle("msnb-goes-on", this.y + this.height * this.scale > this.frame.clientHeight + 12);
  }

  pan(dx, dy) {
    if (!this.svg) return;
    Object.assign(this, { x: this.x + dx, y: this.y + dy, moved: true });
    this.place();
  }

  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const change = Math.min(6, Math.max(0.02, this.scale * factor)) / this.scale;
    this.scale *= change;
    this.pan((x - this.x) * (1 - change), (y - this.y) * (1 - change));
  }

  bringIntoView(element) {
    if (this.scale < READABLE_SCALE) this.zoom(READABLE_SCALE / this.scale);
    const [box, frame] = [element.getBoundingClientRect(), this.frame.getBoundingClientRect()];
    const outside = (low, high) => box[low] < frame[low] || box[high] > frame[high];
    const toCentre = (low, high) => (outside(low, high) ? (frame[low] + frame[high] - box[low] - box[high]) / 2 : 0);
    this.pan(toCentre("left", "right"), toCentre("top", "bottom"));
  }

  // The plain wheel scrolls the notebook. A pinch arrives as a wheel with Ctrl.
  wheel(event) {
    if (!this.svg || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    const frame = this.frame.getBoundingClientRect();
    const step = Math.max(-40, Math.min(40, event.deltaY));
    this.zoom(Math.exp(-step / 160), event.clientX - frame.left, event.clientY - frame.top);
  }

  drag(start) {
    this.dragged = false;
    if (!this.svg || start.button !== 0) return;
    let last = start;
    const listening = new AbortController();
    const move = (event) => {
      this.dragged ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 4;
      if (!this.dragged) return;
      this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    };
    window.addEventListener("pointermove", move, { signal: listening.signal });
    for (const end of ["pointerup", "pointercancel"]) {
      window.addEventListener(end, () => listening.abort(), { signal: listening.signal });
    }
  }
}

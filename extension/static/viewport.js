// Which part of a picture shows: panning, zooming, and the overview. A picture is shrunk only when the reader asks.
import { shape } from "./dom.js";

const OVERVIEW = { width: 56, height: 130 };
const ROOM = 8; // around a box that is brought into view

export class Viewport {
  constructor(frame) {
    // The picture's point (0, 0) is at (x, y) in the frame.
    Object.assign(this, { frame, picture: null, x: 0, y: 0, scale: 1, moved: false, dragged: false });
    this.window = shape("rect", { class: "window" });
    this.overview = shape("svg", { class: "msnb-overview", "aria-label": "Overview", preserveAspectRatio: "none" });
    new ResizeObserver(() => this.resized()).observe(frame);
    frame.addEventListener("pointerdown", (event) => this.drag(event));
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  show(picture) {
    Object.assign(this, { picture, moved: false, scale: 1 });
    if (!picture) return;
    this.frame.replaceChildren(picture.svg, this.overview);
    this.redrawn();
    this.home();
  }

  // The frame grows with the picture, and does not shrink again, so the notebook does not jump.
  redrawn() {
    const { bounds, cells } = this.picture;
    this.tallest = Math.max(this.tallest ?? 0, bounds.height + 4);
    this.frame.parentElement.parentElement.style.setProperty("--msnb-picture-height", `${this.tallest}px`);
    const shrink = Math.min(OVERVIEW.width / bounds.width, OVERVIEW.height / bounds.height);
    this.overview.setAttribute("viewBox", Object.values(bounds).join(" "));
    for (const side of ["width", "height"]) this.overview.setAttribute(side, Math.max(36, bounds[side] * shrink));
    const small = ({ x, y, width, height, isOpen, box }) => shape("rect", { x, y, width, height, class: isOpen ? "open" : "shut", "data-side": box.side });
    this.overview.replaceChildren(...[...cells.values()].map(small), this.window);
  }

  resized() {
    if (!this.picture || !this.frame.clientWidth) return;
    this.onResize?.();
    const [before, width] = [this.width, this.frame.clientWidth];
    this.width = width;
    if (!this.moved) this.home();
    else if (before && before !== width) this.pan(Math.round((width - before) / 2), 0);
    else this.place(this.picture.svg.classList.contains("msnb-glides"));
  }

  // The top of the picture, about its axis if it is too wide.
  home() {
    const { bounds } = this.picture;
    const { clientWidth, clientHeight } = this.frame;
    this.width = clientWidth;
    const centre = (bounds.x + bounds.width / 2) * this.scale;
    const slack = Math.max(0, bounds.width * this.scale - clientWidth) / 2;
    const first = [...this.picture.cells.values()].find((cell) => !cell.isOpen);
    this.x = Math.round(clientWidth / 2 - Math.max(centre - slack, Math.min(centre + slack, (first?.axis ?? 0) * this.scale)));
    this.y = Math.round(Math.max(0, (clientHeight - bounds.height * this.scale) / 2) - bounds.y * this.scale);
    this.place();
  }

  reset(scale = 1) {
    if (!this.picture) return;
    Object.assign(this, { scale, moved: false });
    this.home();
  }

  fit() {
    const { width, height } = this.picture?.bounds ?? {};
    this.reset(Math.min(1.5, this.frame.clientWidth / width, this.frame.clientHeight / height));
  }

  place(glides = false) {
    const { picture: { svg, bounds }, scale, frame } = this;
    svg.classList.toggle("msnb-glides", glides);
    svg.style.transform = `translate(${this.x + bounds.x * scale}px, ${this.y + bounds.y * scale}px) scale(${scale})`;
    const seen = { x: -this.x / scale, y: -this.y / scale, width: frame.clientWidth / scale, height: frame.clientHeight / scale };
    for (const [name, value] of Object.entries(seen)) this.window.setAttribute(name, value);
    const holds = (start, size) => seen[start] <= bounds[start] + 12 && seen[start] + seen[size] >= bounds[start] + bounds[size] - 12;
    this.overview.classList.toggle("msnb-needless", holds("x", "width") && holds("y", "height"));
    this.onZoom?.(scale);
  }

  pan(dx, dy, glides = false) {
    if (!this.picture) return;
    Object.assign(this, { x: this.x + dx, y: this.y + dy, moved: true });
    this.place(glides);
  }

  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const change = Math.min(6, Math.max(0.02, this.scale * factor)) / this.scale;
    this.scale *= change;
    this.pan((x - this.x) * (1 - change), (y - this.y) * (1 - change));
  }

  // Moves as little as it can. Of a cell that is too large it shows the top, and the part about the axis.
  bringIntoView(cell) {
    const { scale, frame } = this;
    const shift = (start, size, room) => Math.max(Math.min(0, room - ROOM - start - size), ROOM - start);
    const { bounds } = this.picture;
    const across = bounds.width * scale <= frame.clientWidth - 2 * ROOM ? bounds : cell;
    const [left, width] = [this.x + across.x * scale, across.width * scale];
    const dx = width <= frame.clientWidth - 2 * ROOM ? shift(left, width, frame.clientWidth) : shift(this.x + cell.axis * scale - 100, 200, frame.clientWidth);
    const dy = shift(this.y + cell.y * scale, cell.height * scale, frame.clientHeight);
    if (!frame.clientWidth) return;
    this.picture.svg.getBoundingClientRect(); // so that it glides from where it is now
    if (dx || dy) this.pan(Math.round(dx), Math.round(dy), true);
  }

  // The wheel scrolls the picture to its end, and then the notebook. A pinch arrives as a wheel with Ctrl.
  wheel(event) {
    if (!this.picture) return;
    if (event.ctrlKey || event.metaKey) {
      const frame = this.frame.getBoundingClientRect();
      const step = Math.max(-40, Math.min(40, event.deltaY));
      this.zoom(Math.exp(-step / 160), event.clientX - frame.left, event.clientY - frame.top);
      return event.preventDefault();
    }
    const { bounds } = this.picture;
    const limited = (by, start, size, room) => {
      const [low, high] = [this[start] + bounds[start] * this.scale, this[start] + (bounds[start] + bounds[size]) * this.scale];
      return Math.trunc(Math.max(Math.min(0, room - high), Math.min(Math.max(0, -low), -by * (event.deltaMode ? 20 : 1))));
    };
    const [dx, dy] = [limited(event.deltaX, "x", "width", this.frame.clientWidth), limited(event.deltaY, "y", "height", this.frame.clientHeight)];
    if (!dx && !dy) return;
    this.pan(dx, dy);
    event.preventDefault();
  }

  // To the point of the overview that the pointer is on.
  jump({ clientX, clientY }) {
    const point = new DOMPoint(clientX, clientY).matrixTransform(this.overview.getScreenCTM().inverse());
    const dx = this.picture.bounds.width * this.scale > this.frame.clientWidth ? this.frame.clientWidth / 2 - point.x * this.scale - this.x : 0;
    this.pan(dx, this.frame.clientHeight / 2 - point.y * this.scale - this.y);
  }

  drag(start) {
    this.dragged = false;
    if (!this.picture || start.button !== 0) return;
    const isOnOverview = this.overview.contains(start.target);
    if (isOnOverview) this.jump(start);
    let last = start;
    const listening = new AbortController();
    const move = (event) => {
      this.dragged ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 4;
      if (!this.dragged) return;
      if (isOnOverview) this.jump(event);
      else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    };
    window.addEventListener("pointermove", move, { signal: listening.signal });
    for (const end of ["pointerup", "pointercancel"]) {
      window.addEventListener(end, () => listening.abort(), { signal: listening.signal });
    }
  }
}

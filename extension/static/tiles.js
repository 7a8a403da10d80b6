// A tensor as a grid of tiles, each labelled with the devices that hold it.
// Devices stand in a mesh, and ranks count through it with the last axis fastest: see msnb/ir/mesh.py.
import { el } from "./dom.js";

const ALL_TILES_UP_TO = 8; // along one side. A longer side shows its ends, as a matrix is written in a book
const SIGNS = { sum: "Σ", prod: "Π" };

const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const upTo = (count) => Array.from({ length: count }, (_, index) => index);

export class Mesh {
  constructor(sizes) {
    this.sizes = sizes;
    this.strides = sizes.map((_, axis) => product(sizes.slice(axis + 1)));
  }

  count(axes) {
    return product(axes.map((axis) => this.sizes[axis]));
  }

  besides(axes) {
    return upTo(this.sizes.length).filter((axis) => !axes.includes(axis));
  }

  // Which of the pieces that these axes cut is this rank's.
  position(axes, rank) {
    return axes.reduce((found, axis) => found * this.sizes[axis] + (Math.floor(rank / this.strides[axis]) % this.sizes[axis]), 0);
  }

  // The first rank that has this piece.
  first(axes, position) {
    return axes.reduce((rank, axis, index) => rank + this.strides[axis] * (Math.floor(position / this.count(axes.slice(index + 1))) % this.sizes[axis]), 0);
  }

  // The ranks that differ from `rank` only along `over`, such as "0–3", "1,5,…,61", or "0,1 +14" for 14 more.
  groupText(over, rank, most = 4) {
    const [axes, others] = [over.toSorted((a, b) => a - b), this.besides(over)];
    const [count, start] = [this.count(axes), this.first(others, this.position(others, rank))];
    const member = (index) => start + this.first(axes, index);
    if (count > 2 && member(count - 1) - start === count - 1) return `${start}–${member(count - 1)}`;
    if (count <= most) return upTo(count).map(member).join(",");
    const isEven = axes.at(-1) - axes[0] === axes.length - 1; // only then do dots say what is left out
    return upTo(most - 2).map(member).join(",") + (isEven ? `,…,${member(count - 1)}` : ` +${count - most + 2}`);
  }
}

// The positions to show along one side, with null for a gap.
export function elided(count, wanted, all = ALL_TILES_UP_TO) {
  if (count <= all) return upTo(count);
  const kept = [...new Set([0, 1, wanted ?? 2, count - 1])].sort((a, b) => a - b);
  return kept.flatMap((position, index) => (index && position > kept[index - 1] + 1 ? [null, position] : [position]));
}

const shapeText = (shape) => `[${shape.map((size) => size ?? "?").join(", ")}]`;

// Such as "[0:8, 16:32]".
function sliceText(mesh, { shape, dims }, rank) {
  const edges = dims.map((axes, dim) => {
    const [length, at] = [shape[dim] / mesh.count(axes), mesh.position(axes, rank)];
    return axes.length ? `${length * at}:${length * (at + 1)}` : ":";
  });
  return `[${edges.join(", ")}]`;
}

function layoutText(mesh, { dims, partial = [], reduce }) {
  const copies = mesh.count(mesh.besides([...dims.flat(), ...partial]));
  const words = [
    dims.flat().length && `split ${dims.map((axes) => mesh.count(axes)).join(" × ")}`,
    partial.length && `partial ${reduce} of ${mesh.count(partial)}`,
  ].filter(Boolean);
  return words.length ? [...words, ...(copies > 1 ? [`${copies} copies`] : [])].join(", ") : "replicated";
}

// The last dimension runs across, and all before it run down. `device` is the one picked, or null.
export function tiles(mesh, tensor, device, pick) {
  if (tensor.more) return el("span", { class: "msnb-hint" }, `and ${tensor.more} more`);
  const [down, across] = [tensor.dims.slice(0, -1).flat(), tensor.dims.at(-1) ?? []];
  const unsplit = mesh.besides(tensor.dims.flat());
  const own = (axes) => (device === null ? null : mesh.position(axes, device));
  const [rows, columns] = [down, across].map((axes) => elided(mesh.count(axes), own(axes), unsplit.length && axes === across ? 4 : undefined));
  const tile = (row, column) => {
    if (row === null || column === null) return el("span", { class: "msnb-gap" }, row !== null ? "⋯" : column !== null ? "⋮" : "⋱");
    const rank = mesh.first(down, row) + mesh.first(across, column);
    const kinds = [tensor.partial && "msnb-partial", !down.length && !across.length && "msnb-whole", row === own(down) && column === own(across) && "msnb-own"];
    const holders = mesh.groupText(unsplit, rank, 16);
    const title = `${tensor.name}${sliceText(mesh, tensor, rank)} ${tensor.partial ? "is the " + tensor.reduce + " of terms on" : "is on"} ${holders}`;
    const sign = tensor.partial ? `${SIGNS[tensor.reduce] ?? tensor.reduce} ` : "";
    const facts = { class: ["msnb-tile", ...kinds].filter(Boolean).join(" "), title, style: `--hue: ${(rank * 137.5 + 210) % 360}` };
    return el("span", { ...facts, onclick: () => pick(rank) }, sign + mesh.groupText(unsplit, rank));
  };
  const kind = `msnb-tiles${tensor.shape.length < 2 ? " msnb-flat" : ""}`;
  const shard = tensor.shape.map((size, dim) => size && size / mesh.count(tensor.dims[dim]));
  return el(
    "figure",
    { class: "msnb-tensor" },
    el("figcaption", { title: tensor.dtype }, el("b", {}, tensor.name), " ", shapeText(tensor.shape)),
    el("div", { class: kind, style: `--columns: ${columns.length}` }, rows.flatMap((row) => columns.map((column) => tile(row, column)))),
    el("div", { class: "msnb-hint" }, layoutText(mesh, tensor)),
    tensor.dims.flat().length > 0 && el("div", { class: "msnb-hint" }, device === null ? `${shapeText(shard)} each` : `${device} has ${sliceText(mesh, tensor, device)}`),
  );
}

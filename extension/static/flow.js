// Puts a picture together from the sheets of its open boxes. msnb/viz/pictures/sheets.py says what a sheet is.
// Each box is arranged about its axis, the column that most of its children are in, so a chain stays straight.
import { HEADER, rounded, widthOf } from "./boxes.js";

const MARGIN = 12; // inside an open box
const [BOX_GAP, EDGE_GAP] = [18, 12];
const [LEAST_STEP, MOST_STEP] = [17, 52]; // between rows

// Gives the cells that show, as { box, x, y, width, height, axis }, and the lines between them.
export function composeFlow(scene, root, open) {
  const picture = { cells: [], lines: [] };
  const whole = arrange(root, scene.sheets, open);
  place(whole, 0, 0, picture);
  return { ...picture, left: -whole.left, right: whole.right, height: whole.height };
}

function arrange(box, sheets, open) {
  if (!open.has(box) || !box.children.length) return { box, left: box.size.width / 2, right: box.size.width / 2, height: box.size.height };
  const sheet = sheets[box.sheet];
  const parts = sheet.places.map(([row, column], point) => {
    const child = box.children[point];
    return { ...(child ? arrange(child, sheets, open) : { left: 0, right: 0, height: 0 }), row, column };
  });
  spread(parts, sheet.paths);
  const paths = sheet.paths.map((path) => path.map((point) => parts[point]));
  const links = untangled(paths, box.links);
  const routes = paths.map((path, index) => route(path, links[index]));
  const rows = stack(parts, routes, box.parent ? HEADER : 0);
  let left = MARGIN + Math.max(...parts.map((part) => part.left - part.x));
  let right = MARGIN + Math.max(...parts.map((part) => part.right + part.x));
  if (box.parent) {
    // The title keeps clear of the edges that come in, unless that would take too much room.
    const title = widthOf(box.heading) + 36;
    const clear = title - Math.min(right, ...parts.filter((part) => part.row === 0).map((part) => part.x));
    if (clear > left && clear < left + 70) left = clear;
    right = Math.max(right, title - left);
  }
  return { box, parts, routes, rows, left, right, height: rows.at(-1).top };
}

// Gives each part an x. Columns keep their order in every row, and then move towards those that they are joined to.
function spread(parts, paths) {
  const columns = [];
  for (const { column } of parts) columns[column] ??= { before: [], after: [], joined: [], boxes: 0 };
  const last = new Map();
  for (const part of [...parts].sort((a, b) => a.column - b.column)) {
    const [other, column] = [last.get(part.row), columns[part.column]];
    if (other) {
      const distance = other.right + part.left + (other.box && part.box ? BOX_GAP : EDGE_GAP);
      column.before.push([columns[other.column], distance]);
      columns[other.column].after.push([column, distance]);
    }
    column.boxes += part.box ? 1 : 0;
    last.set(part.row, part);
  }
  for (const path of paths) {
    for (const [a, b] of path.slice(1).map((point, index) => [point, path[index]].map((each) => columns[parts[each].column]))) {
      if (a !== b) a.joined.push(b), b.joined.push(a);
    }
  }
  const ordered = columns.filter(Boolean);
  const least = (column, key) => Math.max(-Infinity, ...column.before.map(([other, distance]) => other[key] + distance));
  const most = (column, key) => Math.min(Infinity, ...column.after.map(([other, distance]) => other[key] - distance));
  for (const column of ordered) column.low = Math.max(0, least(column, "low"));
  for (const column of ordered.toReversed()) column.high = Math.min(0, most(column, "high"));
  for (const column of ordered) column.x = (column.low + column.high) / 2;
  for (let sweep = 0; sweep < 8; sweep++) {
    for (const column of sweep % 2 ? ordered.toReversed() : ordered) {
      const mean = column.joined.reduce((sum, other) => sum + other.x / column.joined.length, 0);
      if (column.joined.length) column.x = Math.min(most(column, "x"), Math.max(least(column, "x"), mean));
    }
  }
  const spine = ordered.reduce((best, column) => (column.boxes > best.boxes ? column : best));
  const xs = ordered.filter((column) => column.boxes).map((column) => column.x);
  const axis = spine.boxes > 2 ? spine.x : (Math.min(...xs) + Math.max(...xs)) / 2;
  for (const part of parts) part.x = Math.round(columns[part.column].x - axis);
}

// Ports that lead to the same boxes can change places. They take the order of the links that come to them.
function untangled(paths, given) {
  const [links, groups] = [given.map((link) => [...link]), new Map()];
  paths.forEach((path, index) => {
    const [head, [kind, , port]] = [path.at(-1), links[index]];
    if (!port || !head.parts) return;
    const heads = head.routes.filter((each) => each.parts[0] === head.parts[port]).map((each) => each.parts.at(-1).box.id);
    const key = `${head.box.id} ${kind} ${heads.sort()}`;
    groups.set(key, [...(groups.get(key) ?? []), index]);
  });
  for (const group of groups.values()) {
    const { parts } = paths[group[0]].at(-1);
    const ports = group.map((index) => links[index][2]).sort((a, b) => parts[a].x - parts[b].x);
    group.sort((a, b) => paths[a].at(-2).x - paths[b].at(-2).x).forEach((index, place) => (links[index][2] = ports[place]));
  }
  return links;
}

// Where a link is in each row. It meets an open box at its port, and a folded one on the side that it comes from.
function route(parts, [kind, tailPort, headPort, label, why]) {
  const xs = parts.map((part) => part.x);
  const [tail, head] = [parts[0], parts.at(-1)];
  const [from, to] = [tailPort && tail.parts?.[tailPort], headPort && head.parts?.[headPort]];
  if (from) xs[0] += from.x;
  if (to) xs[xs.length - 1] += to.x;
  const lean = (part, x) => Math.max(Math.min(0, 12 - part.left), Math.min(Math.max(0, part.right - 12), (x - part.x) * (part.parts || Math.abs(x - part.x) < 30 ? 1 : 0.5)));
  if (!to && head.box) xs[xs.length - 1] += lean(head, xs.at(-2));
  if (!from && tail.box) xs[0] += lean(tail, xs[1]) / 2;
  return { parts, xs, kind, label, why, climbs: head.row <= tail.row, ends: Boolean(head.box && !to) };
}

// The top and bottom of each row. The further edges go sideways, the more room they get.
function stack(parts, routes, header) {
  const count = 2 + Math.max(...parts.filter((part) => part.box).map((part) => part.row));
  const steps = Array.from({ length: count }, (_, row) => (row === 1 ? 3 : row === count - 1 ? MARGIN - 2 : LEAST_STEP));
  const widen = (row, step) => (steps[row] = Math.max(steps[row], Math.min(MOST_STEP, step)));
  for (const { parts: path, xs, climbs, label } of routes) {
    if (climbs) widen(path[0].row + 1, 24), widen(path.at(-1).row, 26);
    else path.slice(1).forEach((part, index) => xs[index + 1] !== xs[index] && widen(part.row, 12 + Math.abs(xs[index + 1] - xs[index]) / 6));
    if (label && !climbs) widen(path[1].row, 30);
  }
  const rows = [{ top: 0, bottom: header }];
  for (let row = 1; row < count; row++) {
    const top = rows.at(-1).bottom + Math.round(steps[row]);
    rows.push({ top, bottom: top + Math.max(0, ...parts.filter((part) => part.row === row).map((part) => part.height)) });
  }
  return rows;
}

function place({ box, parts, routes, rows, left, right, height }, x, y, picture) {
  picture.cells.push({ box, x: x - left, y, width: left + right, height, axis: x, isOpen: Boolean(parts) });
  if (!parts) return;
  for (const part of parts) if (part.box) place(part, x + part.x, y + rows[part.row].top, picture);
  for (const each of routes) {
    const stops = each.parts.map((part, index) => ({ x: x + each.xs[index], top: y + rows[part.row].top, bottom: y + rows[part.row].bottom }));
    const [start, end] = [[stops[0].x, stops[0].top + each.parts[0].height], stops.at(-1)];
    const { kind, label, why, climbs } = each;
    const middle = stops[Math.floor(stops.length / 2)];
    const at = climbs ? [(stops.at(-2).x + end.x) / 2, end.top - 22] : stops.length > 2 ? [middle.x, (middle.top + middle.bottom) / 2] : [(start[0] + end.x) / 2, (stops[0].bottom + end.top) / 2];
    const d = (climbs ? climb : descend)(start, stops);
    picture.lines.push({ kind, label, why, climbs, at, d, arrow: each.ends && [end.x, end.top, 90], ends: [each.parts[0].box, each.parts.at(-1).box] });
  }
}

function descend(start, stops) {
  const steps = stops.slice(1).map((stop, index) => {
    const above = stops[index];
    const [landing, halfway] = [stop.top - (index === stops.length - 2 ? 3 : 0), (above.bottom + stop.top) / 2 - 2];
    return above.x === stop.x ? "" : `V${above.bottom}C${above.x} ${halfway} ${stop.x} ${halfway} ${stop.x} ${landing}`;
  });
  return `M${start.join(" ")}${steps.join("")}V${stops.at(-1).top}`;
}

function climb(start, stops) {
  const [lane, end] = [stops.slice(1, -1), stops.at(-1)];
  const [under, over] = [stops[0].bottom + 11, end.top - 15];
  const bends = lane.slice(1).flatMap((stop, index) => (stop.x === lane[index].x ? [] : [[lane[index].x, lane[index].top], [stop.x, stop.bottom]]));
  return rounded([start, [start[0], under], [lane[0].x, under], ...bends, [lane.at(-1).x, over], [end.x, over], [end.x, end.top]]);
}

// The gradient as a mirror: the forward pass goes down the left, and the backward pass climbs the right.
// Each backward box is on the row of its forward one, so what was saved for it is a short rung between them.
// An edge that skips a row takes a lane on the outside. In forward mode the right has the tangents, which go down.
import { HEADER, rounded, widthOf } from "./boxes.js";

const RUNG = 68;
const [STEP, INNER_STEP] = [15, 13]; // between rows, and between the backward boxes of one
const [LANE, WIDEST_LANES, INSET] = [11, 110, 7];

export function composeMirror(scene, boxes, open) {
  const picture = { cells: [], lines: [], headings: [] };
  const [forward, backward] = [[], []];
  const height = lay(boxes[0], open, HEADER, { picture, forward, backward });
  const columns = [column(forward, -1, true), column(backward, 1, Boolean(scene.tangents))];
  const cellOf = new Map([...forward, ...backward].map((cell) => [cell.box, cell]));
  for (const edge of shownEdges(scene.edges, boxes, open)) {
    const [tail, head] = edge.ends.map((box) => cellOf.get(box));
    if (tail && head) addEdge({ ...edge, tail, head }, picture);
  }
  for (const each of columns) drawLanes(each, picture);
  for (const cell of backward) addRung(cell, cellOf.get(cell.box.row), picture);
  const frames = picture.cells.filter((cell) => cell.isOpen);
  const deepest = Math.max(0, ...frames.map((cell) => cell.depth));
  const [left, right] = columns.map((each) => each.outside + each.sign * (each.lanesWidth + deepest * INSET + 4));
  for (const cell of frames) {
    const inset = (cell.depth - 1) * INSET;
    Object.assign(cell, { x: left + inset, width: right - left - 2 * inset, titleX: columns[0].outside - 8 });
  }
  const titles = frames.map((cell) => cell.titleX + widthOf(cell.box.heading) + 40);
  picture.headings = (scene.tangents ? ["value ↓", "tangent ↓"] : ["forward ↓", "backward ↑"]).map((text, index) => ({ text, x: columns[index].middle, y: 13, isBackward: index }));
  return { ...picture, left, right: Math.max(right, ...titles), height };
}

// Gives each cell its y, and returns the bottom of the last. An update may stand beside the inputs.
function lay(parent, open, top, into, depth = 1) {
  let [y, free] = [top, top]; // `free` is where the forward column has room
  for (const box of parent.children) {
    if (box.kind === "input" && !box.side && !box.backward.length) {
      const cell = { box, y: free, height: box.size.height, axis: 0 };
      into.forward.push(cell), into.picture.cells.push(cell);
      free += cell.height + STEP;
      y = Math.max(y, free);
      continue;
    }
    if (open.has(box) && box.children.length) {
      const frame = { box, y, axis: 0, depth, isOpen: true };
      into.picture.cells.push(frame);
      frame.height = lay(box, open, y + HEADER + 2, into, depth + 1) + INSET - y;
      free = y += frame.height + STEP - 4;
      continue;
    }
    const isForward = !box.side && box.kind !== "gap";
    const beside = [...box.backward.toReversed(), ...(box.side && box.kind !== "gap" && !(box.side === "backward" && box.backward.length) ? [box] : [])];
    const stacked = beside.reduce((sum, each) => sum + each.size.height + INNER_STEP, -INNER_STEP);
    const height = Math.max(isForward ? box.size.height : 0, stacked);
    const add = (cells, cell) => (cells.push(cell), into.picture.cells.push(cell));
    if (isForward) add(into.forward, { box, y, height, axis: 0 });
    let below = y;
    for (const each of beside) {
      add(into.backward, { box: each, y: below, height: each.size.height + (height - stacked) / beside.length, axis: 0 });
      below += into.backward.at(-1).height + INNER_STEP;
    }
    y += height + STEP;
    if (box.side !== "update") free = y;
  }
  return y - STEP;
}

function column(cells, sign, goesDown) {
  const width = Math.max(130, ...cells.map((cell) => cell.box.size.width));
  const made = { sign, goesDown, inside: (sign * RUNG) / 2, middle: (sign * (RUNG + width)) / 2, outside: sign * (RUNG / 2 + width), bundles: new Map() };
  cells.forEach((cell, index) => Object.assign(cell, { x: made.middle - width / 2, width, column: made, index, bundles: [] }));
  return made;
}

// Edges between two boxes are one edge.
function shownEdges(edges, boxes, open) {
  const [standIns, shown] = [new Map(), new Map()];
  const standIn = (id) => standIns.get(id) ?? standIns.set(id, boxes[id].standIn(open)).get(id);
  for (const [tail, head, kind, climbs] of edges) {
    const ends = [standIn(tail), standIn(head)];
    const key = `${ends[0].id} ${ends[1].id}`;
    if (ends[0] !== ends[1] && !shown.has(key)) shown.set(key, { ends, kind, climbs });
  }
  return shown.values();
}

function addEdge({ tail, head, ...line }, picture) {
  const { column } = tail;
  const [upper, lower] = tail.y < head.y ? [tail, head] : [head, tail];
  if (column !== head.column) {
    const [from, to] = [tail, head].map((cell) => [cell.column.inside, cell.y + cell.height - 6]);
    const x = RUNG / 2 - 12;
    return picture.lines.push({ ...line, kind: "far", d: rounded([from, [x, from[1]], [x, to[1]], to]), arrow: [...to, head.column.sign > 0 ? 0 : 180] });
  }
  const goesDown = upper === tail;
  if (lower.index === upper.index + 1 && goesDown === column.goesDown) {
    const [top, bottom] = [upper.y + upper.height, lower.y];
    const arrow = goesDown ? [column.middle, bottom, 90] : [column.middle, top, -90];
    return picture.lines.push({ ...line, climbs: false, d: `M${column.middle} ${top}V${bottom}`, arrow });
  }
  // All that go down from one box share a lane, and so do all that go up to one.
  const key = `${upper.index} ${goesDown} ${line.kind} ${line.climbs}`;
  if (!column.bundles.has(key)) {
    column.bundles.set(key, { upper, goesDown, edges: [], last: 0 });
    upper.bundles.push(column.bundles.get(key));
  }
  const bundle = column.bundles.get(key);
  bundle.edges.push({ line, lower });
  bundle.last = Math.max(bundle.last, lower.index);
  lower.bundles.push(bundle);
}

// Short bundles take the inner lanes. On a box's side they are in the order that keeps them from crossing.
function drawLanes(column, picture) {
  const bundles = [...column.bundles.values()].sort((a, b) => a.last - a.upper.index - (b.last - b.upper.index));
  const lanes = [];
  for (const bundle of bundles) {
    const clashes = (other) => other.upper.index < bundle.last && bundle.upper.index < other.last;
    bundle.lane = lanes.findIndex((lane) => !lane.some(clashes));
    if (bundle.lane < 0) bundle.lane = lanes.push([]) - 1;
    lanes[bundle.lane].push(bundle);
  }
  const step = Math.max(3, Math.min(LANE, WIDEST_LANES / lanes.length));
  column.lanesWidth = lanes.length ? 12 + lanes.length * step : 4;
  const yOn = (cell, bundle) => {
    const rank = (each) => (each.upper === cell ? 1e6 - each.lane : each.lane);
    const place = cell.bundles.filter((each) => rank(each) < rank(bundle)).length;
    return Math.round(cell.y + (cell.height * (place + 1)) / (cell.bundles.length + 1));
  };
  for (const bundle of bundles) {
    const x = column.outside + column.sign * (16 + bundle.lane * step);
    for (const { line, lower } of bundle.edges) {
      const [top, bottom] = [yOn(bundle.upper, bundle), yOn(lower, bundle)];
      const d = rounded([[column.outside, top], [x, top], [x, bottom], [column.outside, bottom]]);
      picture.lines.push({ ...line, d, arrow: [column.outside, bundle.goesDown ? bottom : top, column.sign < 0 ? 0 : 180] });
    }
  }
}

function addRung(cell, forward, picture) {
  if (cell.box.saved === undefined || !forward) return;
  const y = Math.round(cell.y + cell.height / 2) + (cell.box.saved ? 5 : 0);
  const line = { kind: "saved", d: `M${-RUNG / 2} ${y}H${RUNG / 2}`, arrow: [RUNG / 2, y, 0], ends: [forward.box, cell.box] };
  picture.lines.push({ ...line, label: cell.box.saved, at: [-2, y - 10] });
}

// Where a scene comes from: the payload if it was saved there, and else the kernel.

// As `scene_key` in scenes.py.
export function keyOf({ stage, view, changes, everything, collectives, page, strategies }) {
  const ofPlan = view === "shard" ? [collectives && "collectives", page && `page ${page}`] : [];
  const flags = [changes && "changes", hasMore({ view, changes }) && everything && "everything"];
  return [`${stage} ${view}`, ...flags, ...ofPlan, strategies?.length && JSON.stringify(strategies)].filter(Boolean).join(" ");
}

export const OF_ONE_STAGE = ["code", "formula", "shard"];

// Whether a scene leaves anything out until it is asked for.
export const hasMore = ({ view, changes }) => !changes && ["ir", "grad"].includes(view);

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

export class Scenes {
  constructor(payload, ask) {
    Object.assign(this, { payload, ask, kept: new Map() });
  }

  // In place of the one that was saved.
  keep(state, scene) {
    this.kept.set(keyOf(state), scene);
  }

  async get(state) {
    const { scenes, views } = this.payload;
    const strategies = state.stage < views.shard ? [] : state.strategies; // they change nothing before it
    const request = { ...state, strategies, everything: hasMore(state) && state.everything };
    const saved = this.kept.get(keyOf(request)) ?? scenes[keyOf(request)];
    if (typeof saved === "object") return saved; // as `upgraded` leaves it
    return saved ? unpack(saved.startsWith("=") ? scenes[saved.slice(1)] : saved) : this.ask(request);
  }
}

// Searches the paths from the public APIs, as `Paths` in model/reach.py defines them.
//
// A search goes from context to context, never by bare edges: a function that two APIs share may call different
// targets under each.

const COST_OF_POSSIBLE = 4; // in exact calls, so that a path that is surer may be a little longer

// What a path may run through, on its way to each kind of target.
const PASSES = {
  kernel: () => true,
  registry: (node) => node.role !== "registry",
  glue: (node) => node.role === "python",
  cpp: (node) => node.role === "python",
};

const allPaths = memoized(() => new Paths(stored("paths")));

class Paths {
  constructor({ nodes, edges, contexts, starts }) {
    const callSites = stored("callSites");
    this.nodes = nodes.map((symbol, number) => ({ ...readSymbol(symbol), id: `g${number}`, symbol, contexts: [] }));
    this.contexts = contexts.map(([node]) => ({ node: this.nodes[node], calls: [], callers: [], apis: [] }));
    contexts.forEach(([, taken = [], targets = []], number) => {
      const source = this.contexts[number];
      source.node.contexts.push(source);
      taken.forEach((edge, at) => {
        const site = edges[edge];
        const isPossible = callSites[site][1] === "possible";
        const call = { source, target: this.contexts[targets[at]], site, isPossible };
        source.calls.push(call);
        call.target.callers.push(call);
      });
    });
    this.starts = new Map(starts.map(([api, context]) => [api, this.contexts[context]]));
    for (const [api, context] of this.starts) context.apis.push(api);
  }

  // Each context under an API, the nearest first, with the call that leads to it.
  below(api, passes = PASSES.kernel) {
    const onward = (context) => (passes(context.node) ? context.calls : []);
    return nearestFirst(this.starts.has(api) ? [this.starts.get(api)] : [], onward, (call) => call.target);
  }

  // An API's targets of one role, each with the calls that lead there. Operators and bindings go by their names.
  targets(api, role) {
    const reached = this.below(api, PASSES[role]);
    const found = new Map();
    for (const context of reached.keys()) {
      const { node } = context;
      const key = role === "kernel" ? node : node.name;
      if (node.role !== role || found.has(key)) continue;
      found.set(key, { node, context, calls: trail(reached, context, (call) => call.source).reverse() });
    }
    return [...found.values()];
  }

  // The APIs that reach any of some nodes, the nearest first, each with the calls that lead from it.
  apisAbove(nodes, passes) {
    const onward = (context) => context.callers.filter((call) => passes(call.source.node));
    const reached = nearestFirst(
      nodes.flatMap((node) => node.contexts),
      onward,
      (call) => call.source,
    );
    return [...reached.keys()].flatMap((context) =>
      context.apis.map((api) => ({ api, context, calls: trail(reached, context, (call) => call.target) })),
    );
  }
}

// Dijkstra's algorithm, with a bucket for each cost. Gives a map from each context to the call by which it was met.
function nearestFirst(starts, callsOf, endOf) {
  const reached = new Map();
  const buckets = [starts.map((context) => [context, undefined])];
  for (let cost = 0; cost < buckets.length; cost++) {
    for (const [context, by] of buckets[cost] ?? []) {
      if (reached.has(context)) continue;
      reached.set(context, by);
      for (const call of callsOf(context)) {
        (buckets[cost + (call.isPossible ? COST_OF_POSSIBLE : 1)] ??= []).push([endOf(call), call]);
      }
    }
  }
  return reached;
}

// The calls from a context back to where its search began.
function trail(reached, context, back) {
  const calls = [];
  for (let call = reached.get(context); call; call = reached.get(back(call))) calls.push(call);
  return calls;
}

// Targets that keep to the API's subject by name come first: `Gather` for `ops.gather`, and not the cast before it.
function byInterest(api, targets) {
  const plain = (name) => name.toLowerCase().replace(/_/g, "");
  const subjects = api.split(".").slice(1).slice(-2).map(plain).reverse();
  const remoteness = ({ node, calls }) => {
    const operator = calls.find((call) => call.target.node.role === "registry")?.target.node ?? node;
    const [own, names] = [plain(operator.name.split(/::|\./).at(-1)), plain(`${operator.name} ${node.title}`)];
    return own === subjects[0] ? 0 : names.includes(subjects[0]) ? 1 : own === subjects[1] ? 2 : 3;
  };
  return targets
    .map((target) => [remoteness(target), target])
    .sort(([a], [b]) => a - b)
    .map(([, target]) => target);
}

// Chains to draw: those that were traced, and one made of any API's paths. And what the panel says of their parts.

const ROLES = { python: "Python", glue: "glue", registry: "registration", cpp: "C++", kernel: "kernel" };
const STORY_NODES = 60;

function chainNode(symbol, number) {
  return { ...readSymbol(symbol), number, children: [], edges: [], stops: [], raises: [] };
}

function adopt(parent, child) {
  child.parent = parent;
  parent?.children.push(child);
}

// Edges keep their direction in `source` and `target`; `far` is the end that is further from the entry.
function tracedChain(number) {
  const [[entry, direction], raw] = [page.chains[number], stored(`chain ${number}`)];
  const nodes = raw.nodes.map(([symbol], at) => ({ ...chainNode(symbol, at), heat: raw.heat[at] }));
  raw.nodes.forEach(([, parent], at) => adopt(nodes[parent], nodes[at]));
  for (const [from, to, site] of raw.edges) {
    const [source, target] = [nodes[from], nodes[to]];
    const [near, far] = direction === "callers" ? [target, source] : [source, target];
    near.edges.push({ ...readCallSite(site), source, target, far });
  }
  for (const [node, stop] of raw.stops) nodes[node].stops.push(readStop(stop));
  for (const [node, thrown, python, place] of raw.raises)
    nodes[node].raises.push({ thrown, python, place: readPlace(place) });
  const caution = raw.truncated && "The search stopped at its limit, so this chain is not complete.";
  return { entry, direction, caution, nodes, story: raw.shown.map((at) => nodes[at]) };
}

// A node for each context, so that no arrow joins calls that no run makes together.
function chainOfPaths(api) {
  const paths = allPaths();
  const reached = paths.below(api);
  const nodes = new Map([...reached.keys()].map((context, at) => [context, chainNode(context.node.symbol, at)]));
  for (const [context, source] of nodes) {
    adopt(nodes.get(reached.get(context)?.source), source);
    source.edges = context.calls.map(({ site, target }) => ({
      ...readCallSite(site),
      source,
      target: nodes.get(target),
      far: nodes.get(target),
    }));
  }
  const story = new Set([nodes.get(paths.starts.get(api))]);
  const ends =
    Object.keys(TARGETS)
      .map((role) => paths.targets(api, role))
      .find((targets) => targets.length) ?? [];
  for (const { context } of byInterest(api, ends)) {
    const added = lineage(nodes.get(context)).filter((node) => !story.has(node));
    if (story.size > 1 && story.size + added.length > STORY_NODES) break;
    for (const node of added) story.add(node);
  }
  const caution = "These are only its paths to kernels, operators and bindings. Other calls, and stops, are not drawn.";
  return { entry: api, direction: "forward", caution, nodes: [...nodes.values()], story: [...story] };
}

function jumps(nodes, visit) {
  return longList(nodes, (node) => {
    const place = html("span", { class: "place" }, breakable(node.place.label));
    return html("button", { class: `jump ${node.role}`, onclick: () => visit(node) }, labelOf(node), place);
  });
}

function labelOf({ title, backend, heat }) {
  return title + (backend && ` [${backend}]`) + (heat ? `  ${heat[1]}` : "");
}

function describeChain(chain, visit) {
  const having = (role) =>
    jumps(
      chain.story.filter((node) => node.role === role),
      visit,
    );
  const timed = chain.nodes.filter((node) => node.heat).sort((a, b) => b.heat[0] - a.heat[0]);
  return [
    breakable(chain.entry),
    chain.caution && html("p", {}, chain.caution),
    remark("Click a box or an arrow to see its source. Drag or scroll to pan; Ctrl and the wheel zoom."),
    part("Measured", jumps(timed, visit)),
    part("Starts at", jumps(chain.nodes.slice(0, 1), visit)),
    part("Kernels", having("kernel")),
    part("Registrations", having("registry")),
    part("Between Python and C++", having("glue")),
  ];
}

function describeNode(box, opened, visit, open) {
  const { node } = box;
  const stop = ({ name, reason, detail, place, candidates }) => [
    excerpt(place, `${name}: ${reason}${detail && `, ${detail}`}`),
    candidates.map((each) => excerpt(each.place, `It might be ${each.note || "this"}:`)),
  ];
  const raised = ({ thrown, python, place }) => excerpt(place, [python, thrown].filter(Boolean).join(", from "));
  const row = addressOfNode(node);
  return [
    breakable(node.name),
    facts([
      ["Role", row ? html("a", { href: row }, ROLES[node.role]) : ROLES[node.role]],
      ["Back end", node.backend],
      ["Element types", node.dtypes.join(", ")],
      ["Condition", node.condition],
      ["Note", prose(node.note)],
      ["Measured", node.heat?.[2]],
    ]),
    excerpt(node.place),
    box.folded.length > 0 && html("button", { onclick: open }, "Open folded calls"),
    part(
      "Just opened",
      jumps(
        opened.map((each) => each.node),
        visit,
      ),
    ),
    part("How it is reached", box.way.map(edgeDetails)),
    part("Leads to", jumps([...new Set(node.edges.map((edge) => edge.far))], visit)),
    part(
      "Stops",
      longList(
        node.stops.toSorted((a, b) => (a.reason === "external") - (b.reason === "external")),
        stop,
      ),
    ),
    part("Raises", longList(node.raises, raised)),
  ];
}

function describeWay(way) {
  return [way.length > 1 ? `${way.length} calls` : "One call", way.map(edgeDetails)];
}

function edgeDetails(edge) {
  return [
    html("p", {}, html("code", {}, `${edge.source.title} → ${edge.target.title}`)),
    facts([
      ["Kind", edge.kind],
      ["Confidence", badge(edge.confidence)],
      ["Condition", edge.condition || "none"],
    ]),
    excerpt(edge.place),
    excerpts(edge.via),
  ];
}

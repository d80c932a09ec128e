// Which nodes of a chain are shown, and what the panel says of a node or a link.

const ROLES = { python: "Python", glue: "glue", registry: "registration", cpp: "C++", kernel: "kernel" };
const LISTED = 40;

// One box for each shown node, hanging from the nearest shown node above it by the edges in `way`.
function foldedBoxes(root, shown) {
  const boxes = new Map();
  const visit = (node, holder, way) => {
    if (shown.has(node)) {
      const box = { node, way, parent: holder, children: [], folded: [] };
      boxes.set(node, box);
      holder?.children.push(box);
      [holder, way] = [box, []];
    } else {
      holder.folded.push(node);
    }
    for (const child of node.children) visit(child, holder, [...way, surestEdge(node, child)]);
  };
  visit(root, undefined, []);
  return boxes;
}

function surestEdge(near, far) {
  const doubt = (edge) => 2 * (edge.confidence === "possible") + Boolean(edge.condition);
  return near.edges.filter((edge) => edge.far === far).sort((a, b) => doubt(a) - doubt(b))[0];
}

// What must be shown with a node, so that no hidden call is drawn on two paths: the fork where it leaves the others.
function withFork(node, shown) {
  const trodden = new Set();
  for (let each of shown) for (; each && !trodden.has(each); each = each.parent) trodden.add(each);
  let fork = node;
  while (!trodden.has(fork)) fork = fork.parent;
  return [node, fork];
}

function jumps(nodes, go) {
  const buttons = nodes.slice(0, LISTED).map((node) => {
    const tags = [node.backend && ` [${node.backend}]`, node.heat && ` ${node.heat[1]}`];
    const place = html("span", { class: "place" }, breakable(node.place.label));
    return html("button", { class: `jump ${node.role}`, onclick: () => go(node) }, node.title, tags, place);
  });
  return nodes.length > LISTED ? [...buttons, html("p", {}, `and ${formatted(nodes.length - LISTED)} more`)] : buttons;
}

function describeChain(chain, go) {
  const having = (role) => jumps(chain.story.filter((node) => node.role === role), go);
  const timed = chain.nodes.filter((node) => node.heat).sort((a, b) => b.heat[0] - a.heat[0]);
  showPanel(
    chain.entry,
    html("p", {}, "Click an arrow to see its source, or a box to see its source and the other arrows that meet it."),
    html("p", {}, "Drag or scroll to pan. Ctrl and the wheel zoom."),
    chain.truncated && html("p", {}, "The search stopped at its limit, so this chain is not complete."),
    part("Measured", jumps(timed, go)),
    part("Starts at", jumps(chain.nodes.slice(0, 1), go)),
    part("Kernels", having("kernel")),
    part("Registrations", having("registry")),
    part("Between Python and C++", having("glue")),
  );
}

function describeNode(box, go, open) {
  const { node } = box;
  const stop = ({ name, reason, detail, place, candidates }) => [
    excerpt(place, `${name}: ${reason}${detail && `, ${detail}`}`),
    candidates.map((each) => excerpt(each.place, `It might be ${each.note || "this"}:`)),
  ];
  const raised = ({ thrown, python, place }) => excerpt(place, [python, thrown].filter(Boolean).join(", from "));
  showPanel(
    node.name,
    facts([
      ["Role", ROLES[node.role]],
      ["Back end", node.backend],
      ["Condition", node.condition],
      ["Note", node.note],
      ["Measured", node.heat?.[2]],
    ]),
    excerpt(node.place),
    box.folded.length > 0 && html("button", { onclick: open }, "Open folded calls"),
    part("How it is reached", box.way.map(edgeDetails)),
    part("Leads to", jumps([...new Set(node.edges.map((edge) => edge.far))], go)),
    part("Stops", node.stops.toSorted((a, b) => (a.reason === "external") - (b.reason === "external")).map(stop)),
    part("Raises", node.raises.map(raised)),
  );
}

function describeWay(way) {
  showPanel(way.length > 1 ? `${way.length} hops` : "One hop", way.map(edgeDetails));
}

function edgeDetails(edge) {
  return [
    html("p", {}, html("code", {}, `${edge.source.title} → ${edge.target.title}`)),
    facts([["Kind", edge.kind], ["Confidence", badge(edge.confidence)], ["Condition", edge.condition || "none"]]),
    excerpt(edge.place),
    excerpts(edge.via),
  ];
}

// Which nodes of a chain are shown.

const OPENED_AT_ONCE = 60; // beyond a node's own calls

// The story, and what was unfolded since, in order: `12` shows that node, and `12*` also what is folded below it.
function shownNodes(chain, unfolded) {
  const shown = new Set(chain.story);
  for (const step of unfolded) {
    const node = chain.nodes[parseInt(step)];
    if (!node) continue;
    for (const each of withFork(node, shown)) shown.add(each);
    if (step.endsWith("*")) for (const each of opening(foldedBoxes(chain.nodes[0], shown).get(node))) shown.add(each);
  }
  return shown;
}

// What opening a box shows: the nearest of its folded nodes, and all of them unless they are very many.
function opening({ node, folded }) {
  const depths = new Map(folded.map((each) => [each, lineage(each).length]));
  const own = folded.filter((each) => each.parent === node).length;
  return folded.toSorted((a, b) => depths.get(a) - depths.get(b)).slice(0, Math.max(own, OPENED_AT_ONCE));
}

// From the entry down to a node.
function lineage(node) {
  const nodes = [];
  for (let each = node; each; each = each.parent) nodes.push(each);
  return nodes.reverse();
}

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

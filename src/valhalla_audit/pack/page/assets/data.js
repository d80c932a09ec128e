// Reads what payload.py wrote.

const data = JSON.parse(document.getElementById("data").textContent);

function readPlace(number) {
  const [file, line, excerpt] = data.places[number];
  const [path, link] = data.files[file];
  return {
    label: line ? `${path}:${line}` : path,
    link: link && (/^https?:/.test(link) ? "" : data.linkRoot) + link + (line ? `#L${line}` : ""),
    excerpt,
  };
}

function readSteps(steps) {
  return steps.map(([place, note]) => ({ place: readPlace(place), note }));
}

// Edges keep their direction in `source` and `target`; `near` is the end on the entry's side.
function readChain(raw) {
  const nodes = raw.nodes.map(([symbol], number) => {
    const [name, title, role, place, condition, backend, note] = data.symbols[symbol];
    const lists = { children: [], edges: [], stops: [], raises: [] };
    return { name, title, role, place: readPlace(place), condition, backend, note, heat: raw.heat[number], ...lists };
  });
  raw.nodes.forEach(([, parent], number) => {
    nodes[number].parent = nodes[parent];
    nodes[parent]?.children.push(nodes[number]);
  });
  for (const [from, to, hop] of raw.edges) {
    const [kind, confidence, place, condition, via] = data.hops[hop];
    const [source, target] = [nodes[from], nodes[to]];
    const [near, far] = raw.direction === "callers" ? [target, source] : [source, target];
    near.edges.push({ source, target, far, kind, confidence, place: readPlace(place), condition, via: readSteps(via) });
  }
  for (const [node, stop] of raw.stops) {
    const [name, reason, place, detail, candidates] = data.stops[stop];
    nodes[node].stops.push({ name, reason, place: readPlace(place), detail, candidates: readSteps(candidates) });
  }
  for (const [node, thrown, python, place] of raw.raises) {
    nodes[node].raises.push({ thrown, python, place: readPlace(place) });
  }
  const { entry, direction, truncated } = raw;
  return { entry, direction, truncated, nodes, story: raw.shown.map((number) => nodes[number]) };
}

// The panel's parts that lead from an API to what it reaches, and back. The address's `to` names the far end.

const TARGETS = { kernel: "kernel", registry: "operator", glue: "binding", cpp: "native function" };
const FILTERED_FROM = 10;

// What an API reaches, one kind at a time.
function routesBelow(api) {
  const paths = allPaths();
  let groups = Object.keys(TARGETS).map((role) => ({ role, targets: byInterest(api, paths.targets(api, role)) }));
  // The paths hold only some of the native functions that Python calls without a binding, so those are a last resort.
  groups = groups.filter(({ targets }) => targets.length).filter(({ role }, at) => role !== "cpp" || at === 0);
  if (!groups.length) return undefined;
  const chosenGroup = () =>
    groups.find(({ targets }) => targets.some(({ node }) => node.id === here.get("to"))) ?? groups[0];
  const switches = groups.map(({ role, targets }) =>
    html("a", {}, role === "cpp" ? "Native code" : counted(targets.length, TARGETS[role])),
  );
  const pickers = groups.map(({ targets }) =>
    routePicker(targets.map((each) => ({ ...each, key: each.node.id, label: nodeLabel(each.node) }))),
  );
  panel.followers.push(() =>
    groups.forEach((group, at) => {
      switches[at].href = here.with({ to: group.targets[0].node.id });
      switches[at].ariaCurrent = group === chosenGroup() ? "true" : null;
      pickers[at].hidden = group !== chosenGroup();
    }),
  );
  const drawing = html("a", { class: "aside", href: addressOf("chains", { api }) }, "Draw them");
  return part(["What it reaches", drawing], html("div", { class: "switch" }, switches), pickers);
}

// The APIs that reach some nodes of the paths.
function routesAbove(heading, found) {
  const routes = found.map((each) => ({ ...each, key: each.api, label: breakable(each.api) }));
  return routes.length > 0 && part(`${counted(routes.length, "public API")} ${heading}`, routePicker(routes));
}

// A list to choose from, over the path of the choice.
function routePicker(routes) {
  const chosen = () => routes.find(({ key }) => key === here.get("to")) ?? routes[0];
  const list = html("div", { class: "choices" });
  const choice = (route) => {
    const doubt = route.calls.some((call) => call.isPossible) && badge("possible");
    const attributes = { "data-key": route.key, "aria-pressed": String(route === chosen()) };
    const onclick = () => go(here.with({ to: route.key }));
    return html("button", { ...attributes, onclick }, html("span", {}, route.label), doubt);
  };
  const drawList = (query) => {
    const [matches, rank] = [matcher(query), ranker(query)];
    const name = (route) => route.api ?? route.node.name;
    const found = routes.filter((route) => matches(searchable(`${name(route)} ${route.node?.backend ?? ""}`)));
    found.sort((a, b) => rank(name(a)) - rank(name(b)));
    fill(list, [
      longList(found, choice, found.indexOf(chosen()) + LISTED),
      !found.length && remark("None has that name."),
    ]);
  };
  drawList("");
  panel.followers.push(() => {
    for (const button of list.querySelectorAll("[data-key]")) button.ariaPressed = button.dataset.key === chosen().key;
    const pressed = list.querySelector("[aria-pressed=true]");
    if (!pressed) return;
    const lowest = pressed.offsetTop + pressed.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(pressed.offsetTop, Math.max(lowest, list.scrollTop));
  });
  const oninput = (event) => drawList(event.target.value);
  const filter = html("input", {
    type: "search",
    placeholder: "Narrow this list",
    "aria-label": "Narrow this list",
    oninput,
  });
  const path = panel.following(() => drawRoute(chosen()));
  return html("div", { class: "picker" }, routes.length >= FILTERED_FROM && filter, routes.length > 1 && list, path);
}

// Each function on the way, with the line by which it leads to the next. A click opens that line's excerpt.
function drawRoute({ api, context, calls }) {
  const last = calls.at(-1)?.target.node ?? context.node;
  const steps = calls.map((call) => {
    const site = readCallSite(call.site);
    const tags = [
      site.kind !== "call" && ` ${site.kind}`,
      call.isPossible && [" ", badge("possible")],
      site.condition && " #if",
    ];
    const summary = html(
      "summary",
      {},
      html("code", {}, citedLine(site.place)),
      html("small", {}, site.place?.label.split("/").at(-1), tags),
    );
    const details = html("details", {}, summary, callSiteDetails(site));
    return html("li", { class: call.source.node.role }, nodeHeading(call.source.node), details);
  });
  const types = last.dtypes.length > 0 && remark(`Element types: ${last.dtypes.join(", ")}`);
  const end = html("li", { class: last.role }, nodeHeading(last), types, excerpt(last.place));
  return [api && html("p", {}, "From ", rowLink("apis", api)), html("ol", { class: "route" }, steps, end)];
}

function callSiteDetails(site) {
  return [
    site.condition && remark("Compiled when ", html("code", {}, site.condition)),
    excerpt(site.place),
    excerpts(site.via),
  ];
}

function nodeLabel(node) {
  return [breakable(node.title), node.backend && html("small", {}, ` ${node.backend}`)];
}

// A link to the node's own row, if it has one.
function nodeHeading(node) {
  const href = addressOfNode(node);
  return html(href ? "a" : "span", { class: "node-name", href, title: visible(node.name) }, nodeLabel(node));
}

function addressOfNode({ role, name, place }) {
  const rows = rowsOf({ kernel: "kernels", registry: "operators", glue: "bindings" }[role]);
  if (!rows || !place) return undefined;
  const field = rows.fields.get(role === "glue" ? "binding_path" : "path");
  const isThere = (row) => field.cells[row]?.[0] === place.file && field.cells[row][1] === place.line;
  const row = rows.all.find((each) => isThere(each) && isNamed(rows.key.text(each), name));
  return row === undefined ? undefined : rows.addressOf(row);
}

// An operator's row may add an overload to its node's name: `add.out`.
function isNamed(rowName, nodeName) {
  return rowName === nodeName || rowName.startsWith(`${nodeName}.`);
}

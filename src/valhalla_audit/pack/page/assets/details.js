// What the panel says of a row: its fields, and what its table adds from the paths and the other tables.

const PROSE = ["message", "reason", "note", "text", "waiver", "detail", "doc"];
const ITEMS_LISTED = 6;

// Each gives parts that go `before` the row's excerpts or `after` them, and the fields that they `replace`.
const ADDITIONS = {
  apis: (value) => ({ before: routesBelow(value("python_name")), after: chainOf(value) }),
  kernels: (value) => ({ before: apisOfKernel(value) }),
  operators: (value) => ({ after: apisOfOperator(value("operator")) }),
  support: (value) => ({ after: apisOfOperator(value("operator")) }),
  bindings: (value) => ({ after: apisOfBinding(value("python_name")) }),
  findings: (value) => ({ after: apisOfPlace(value), replace: ["apis"] }),
  casts: (value) => ({ after: apisOfPlace(value), replace: ["apis"] }),
  files: (value) => ({ after: rowsInFile(value("path").path) }),
};

function describeRow(rows, row) {
  const { before, after, replace = [] } = ADDITIONS[rows.id]?.((name) => rows.value(row, name)) ?? {};
  const title = rows.titleOf(row);
  const fields = [...rows.fields.values()].filter((field) => !replace.includes(field.name));
  const of = (...kinds) => fields.filter((field) => kinds.includes(field.kind));
  const lead = ["message", "text"].map((name) => rows.fields.get(name)).find(Boolean);
  const plain = of("text", "number", "list").filter(
    (field) => field !== lead && (field !== title || linkOf(field, row)),
  );
  const firstStep = of("steps")[0]?.value(row)[0]?.place?.label; // often the row's own place, which one excerpt shows
  return [
    breakable(title.text(row)),
    lead && html("p", { class: "lead" }, prose(lead.text(row))),
    facts(plain.map((field) => [field.label, factOf(field, row)])),
    before,
    of("place").map((field) => field.text(row) !== firstStep && part(field.label, excerpt(field.value(row)))),
    of("steps").map((field) => part(field.label, excerpts(field.value(row)))),
    after,
  ];
}

function linkOf(field, row) {
  return field.link && rowsOf(field.link)?.rowsByKey().has(field.text(row));
}

function factOf(field, row) {
  const draw = (text) => (field.link ? rowLink(field.link, text) : wordsOf(field, text));
  if (field.kind !== "list") return field.text(row) && draw(field.text(row));
  return longList(field.value(row), (item) => html("span", { class: "item" }, draw(item)), ITEMS_LISTED);
}

function wordsOf(field, text) {
  return JUDGED.includes(field.name) ? badge(text) : PROSE.includes(field.name) ? prose(text) : breakable(text);
}

// A name that several rows have leads to them all, and one that none has is no link.
function rowLink(id, name) {
  const known = rowsOf(id)?.rowsByKey();
  if (!known?.has(name)) return breakable(name);
  const href = addressOf(id, known.has(`${name}~2`) ? { [rowsOf(id).key.name]: name } : { row: name });
  return html("a", { href }, breakable(name));
}

function chainOf(value) {
  const name = value("python_name");
  const entry = page.chains.findIndex(([each]) => each === name || value("aliases").includes(each)) + 1;
  const traced = html("a", { href: addressOf("chains", { entry }) }, "Open its chain");
  return part(
    "Its other calls, and its stops",
    entry ? traced : [remark("In the source's folder:"), command("trace", name)],
  );
}

function apisAt(test, role) {
  return allPaths().apisAbove(allPaths().nodes.filter(test), PASSES[role]);
}

function apisOfKernel(value) {
  const isIt = ({ role, name, backend, place }) =>
    role === "kernel" &&
    name === value("kernel") &&
    backend === value("backend") &&
    place?.label === value("path")?.label;
  return routesAbove("can reach it", apisAt(isIt, "kernel"));
}

function apisOfOperator(operator) {
  const registered = allPaths().nodes.filter(({ role, name }) => role === "registry" && isNamed(operator, name));
  const name = registered.some((node) => node.name === operator) ? operator : registered[0]?.name;
  const found = apisAt((node) => node.role === "registry" && node.name === name, "registry");
  return routesAbove(name === operator ? "can run it directly" : `can run some overload of ${name} directly`, found);
}

function apisOfBinding(binding) {
  return routesAbove(
    "can call it from Python",
    apisAt(({ role, name }) => role === "glue" && name === binding, "glue"),
  );
}

// The pack names a few of the APIs that reach a finding, and counts them all. Where the paths run through its function
// from just as many, those are all of them.
function apisOfPlace(value) {
  const [place, named, count] = [value("path"), value("apis"), value("api_count")];
  if (count === null) return undefined;
  if (!count) return part("Public APIs", remark("No path from a public API to it is known."));
  const holds = (node) =>
    node.place?.file === place.file && node.place.line <= place.line && place.line <= node.endLine;
  const found = apisAt(holds, "kernel");
  const isWhole = found.length === count && named.every((name) => found.some(({ api }) => api === name));
  if (isWhole) return routesAbove("can reach it", found);
  const names = named.map((name) => html("p", { class: "place" }, rowLink("apis", name)));
  const rest = count > named.length && [
    remark(`The pack names only these. For the other ${formatted(count - named.length)}, run in the source's folder:`),
    command("impact", place.label),
  ];
  return part(`${counted(count, "public API")} can reach it`, names, rest);
}

function rowsInFile(file) {
  const links = page.tables.map(([id]) => {
    const address = addressOf(id, { file });
    const count = id !== "files" && rowsOf(id).file ? rowsOf(id).matching(address).length : 0;
    return count > 0 && html("p", {}, html("a", { href: address }, `${formatted(count)} under ${rowsOf(id).title}`));
  });
  return [part("In this file", links), part("The APIs that a change to it can affect", command("impact", file))];
}

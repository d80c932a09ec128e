// Reads what payload.py wrote: a line for each part, with its name and its JSON.

const encoded = document.getElementById("data").textContent;

// A function of one argument, or of none, that works out each answer once.
function memoized(compute) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
}

const encodedParts = new Map(encoded.split("\n").map((line) => line.split("\t", 2)));
const stored = memoized((name) => JSON.parse(encodedParts.get(name)));
const page = stored("page");

function readPlace(pair) {
  if (!pair) return undefined;
  const [file, line] = pair;
  const { cells, values } = stored("folders");
  const path = values[cells[file]] + stored("files")[file];
  return { file, path, line, label: line ? `${path}:${line}` : path };
}

// Either its permanent `link`, or the `reason` why it has none.
function readLink({ file, path, line }) {
  const { cells, values } = stored("unlinked");
  if (values[cells[file]]) return { reason: values[cells[file]] };
  const [prefix, root] = page.roots.find(([each]) => path.startsWith(each));
  return {
    link: root + path.slice(prefix.length).split("/").map(encodeURIComponent).join("/") + (line ? `#L${line}` : ""),
  };
}

// The lines around a place, each with its number, its text and whether it belongs to the place's statement.
function readLines({ file, line }) {
  const [runs, spans] = stored("excerpts")[file] ?? [[], {}];
  const [start, text] = runs.findLast(([first]) => first <= line) ?? [0, ""];
  const context = stored("context");
  const [first, last] = spans[line] ?? [line, line];
  const lines = text.split("\n").map((each, at) => [start + at, each, first <= start + at && start + at <= last]);
  return start ? lines.filter(([number]) => number >= first - context && number <= last + context) : [];
}

function readSteps(steps) {
  return steps.map(([place, note]) => ({ place: readPlace(place), note }));
}

function readSymbol(number) {
  const [name, titleStart, role, place, endLine, condition, backend, note, dtypes] = stored("symbols")[number];
  const title = [...name].slice(titleStart).join("");
  return { name, title, role, place: readPlace(place), endLine, condition, backend, note, dtypes };
}

function readCallSite(number) {
  const [kind, confidence, place, condition, via] = stored("callSites")[number];
  return { kind, confidence, place: readPlace(place), condition, via: readSteps(via) };
}

function readStop(number) {
  const [name, reason, place, detail, candidates] = stored("stops")[number];
  return { name, reason, place: readPlace(place), detail, candidates: readSteps(candidates) };
}

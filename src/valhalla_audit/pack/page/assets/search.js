// The one search, over every table and the chains' entries. The group with the best match comes first.

const RESULTS_LISTED = 5;

class Search {
  follow() {
    panel.hide();
    const query = here.query.trim();
    const groups = query
      ? [...page.tables.map(([id]) => tableResults(rowsOf(id), here.query)), chainResults(query)]
      : [];
    const found = groups.filter((group) => group.count).sort((a, b) => a.rank - b.rank);
    const isNamed = found.some((group) => group.rank < 3);
    const sheet = fill(byId("tab-search"), [
      !query && remark("Type a name, a path or a few words."),
      query && !found.length && noSuchName(query, "Nothing matches"),
      found.map(({ title, count, all, links }) => {
        const whole =
          all && html("a", { class: "aside", href: all }, count > 1 ? `All ${formatted(count)}` : "In its table");
        return html("article", {}, html("h2", {}, title, whole), links);
      }),
      found.length > 0 && !isNamed && noSuchName(query, "Nothing is named"),
    ]);
    sheet.scrollTop = 0;
  }

  // Enter opens the best result, and the arrows move among them.
  onKey(event) {
    const stops = [byId("query"), ...byId("tab-search").querySelectorAll(".result")];
    const at = stops.indexOf(event.target);
    const action = {
      ArrowDown: () => stops[at + 1]?.focus(),
      ArrowUp: () => stops[at - 1]?.focus(),
      Enter: at === 0 && (() => stops[1]?.click()),
    }[event.key];
    if (!action || at < 0) return;
    event.preventDefault();
    action();
  }
}

function tableResults(rows, query) {
  const found = rows.search(query);
  const links = found.slice(0, RESULTS_LISTED).map(({ row }) => {
    const title = rows.titleOf(row);
    const others = rows.columns.filter((field) => field !== title && field.text(row)).map((field) => preview(field, row));
    const alias = otherName(rows, row, query);
    const said = [alias && html("span", {}, "also ", html("code", {}, alias)), others];
    return result(rows.addressOf(row, { q: query }), title.text(row), said);
  });
  return { title: rows.title, count: found.length, rank: found[0]?.rank, all: addressOf(rows.id, { q: query }), links };
}

// The name that made a row match, where its own did not.
function otherName(rows, row, query) {
  const rank = ranker(query);
  const [own, ...others] = rows.names.flatMap((field) => field.items(row));
  return others.filter((name) => rank(name) < rank(own)).sort((a, b) => rank(a) - rank(b))[0];
}

function preview(field, row) {
  const text = field.text(row);
  if (field.kind === "place") return html("span", {}, text.split("/").at(-1));
  return html("span", {}, (field.kind === "number" || field.marks) && `${field.label}: `, wordsOf(field, text));
}

function chainResults(query) {
  const [matches, rank] = [matcher(query), ranker(query)];
  const found = page.chains
    .map(([name, direction], at) => ({ name, direction, entry: at + 1, rank: rank(name) }))
    .filter(({ name }) => matches(searchable(name)))
    .sort((a, b) => a.rank - b.rank);
  const links = longList(
    found,
    ({ name, direction, entry }) => result(addressOf("chains", { entry }), name, direction),
    RESULTS_LISTED,
  );
  return { title: "Chains", count: found.length, rank: found[0]?.rank, links };
}

function result(href, name, said) {
  return html("a", { class: "result", href }, html("strong", {}, breakable(name)), html("small", {}, said));
}

function noSuchName(query, words) {
  const trace = !/\s/.test(query) && [
    remark("To trace any function, run in the source's folder:"),
    command("trace", query),
  ];
  return html("article", {}, html("h2", {}, `${words} “${query}”`), html("p", {}, page.scope), trace);
}

// Lines of the source, with their place and their link.

function excerpt(place, note) {
  const said = note && html("p", {}, prose(note));
  return place ? html("div", { class: "excerpt" }, said, placeLink(place), listing(place)) : said;
}

// Steps that follow one another at one place share its excerpt.
function excerpts(steps) {
  const isRepeated = (at) => steps[at].place?.label === steps[at + 1]?.place?.label;
  return longList(
    steps.map((step, at) => (isRepeated(at) ? { note: step.note } : step)),
    ({ place, note }) => excerpt(place, note),
  );
}

function placeLink(place) {
  const { link, reason } = readLink(place);
  return link
    ? html("a", { class: "place", href: link, target: "_blank", rel: "noopener" }, breakable(place.label))
    : html("span", { class: "place", "data-unlinked": reason }, breakable(place.label));
}

// Without the blank lines at either end, and the indentation that all lines share.
function listing(place) {
  const counts = ([number, text]) => number === place.line || text.trim();
  const around = readLines(place);
  const lines = around.slice(around.findIndex(counts), around.findLastIndex(counts) + 1);
  const indent = Math.min(...lines.filter(([, text]) => text.trim()).map(([, text]) => text.search(/\S/)));
  const drawn = lines.map(([number, text, isStatement]) => {
    const [, spaces, rest] = /^(\s*)(.*)$/s.exec(text.slice(indent));
    const attributes = { "data-line": number, class: !isStatement && "context" };
    return html(number === place.line ? "mark" : "span", attributes, spaces && html("i", {}, spaces), rest);
  });
  return lines.length > 0 && html("pre", {}, drawn);
}

function citedLine(place) {
  return place
    ? (readLines(place)
        .find(([number]) => number === place.line)?.[1]
        .trim() ?? "")
    : "";
}

function explainMissingLinks(within, footer) {
  const reasons = new Set([...within.querySelectorAll("[data-unlinked]")].map((each) => each.dataset.unlinked));
  fill(
    footer,
    [...reasons].map((reason) => remark(prose(`A place here has no link, because ${reason}.`))),
  );
}

// The details beside a chain or a table.

const TONES = {
  good: ["holds", "released", "owned", "returned", "exact", "reached", "located", "corroborated", "supported", "drawn"],
  bad: ["violated", "leak", "leak-on-path", "refuted"],
  unsure: ["unknown", "partial", "possible", "not reached", "no match", "unmatched"],
};

function showPanel(title, ...parts) {
  const panel = fill(byId("panel"), [html("h2", {}, title), parts]);
  panel.hidden = false;
  panel.scrollTop = 0;
}

function hidePanel() {
  byId("panel").hidden = true;
}

function badge(word) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(word));
  return tone ? html("span", { class: `badge ${tone}` }, word) : word;
}

function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return html("dl", {}, given.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function part(heading, items) {
  return items.length > 0 && [html("h3", {}, heading), items];
}

function excerpt(place, note) {
  const where = place.link
    ? html("a", { class: "place", href: place.link, target: "_blank", rel: "noopener" }, breakable(place.label))
    : html("span", { class: "place" }, breakable(place.label));
  return html("div", {}, note && html("p", {}, note), where, place.excerpt && html("pre", {}, place.excerpt));
}

function excerpts(steps) {
  return steps.map((step) => excerpt(step.place, step.note));
}

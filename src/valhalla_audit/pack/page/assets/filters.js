// The menus over a table. Each takes several values, and counts the rows that each value would give.

class Filters {
  constructor(rows, change) {
    Object.assign(this, { rows, change });
    const varies = (field) => rows.all.some((row) => field.text(row) !== field.text(0));
    this.offered = rows.filters.filter(varies);
    this.menuOf = memoized((field) => this.build(field));
    this.element = html("div", { class: "strip" });
    this.clear = html("button", { class: "quiet", onclick: () => this.reset() }, "Clear");
  }

  // An address may filter by a field that has no menu of its own. It gets one, so that no filter is hidden.
  follow() {
    const active = this.rows.filteredBy(here);
    const menus = [...new Set([...this.offered, ...active])].map(this.menuOf);
    const wanted = [...menus.flatMap(({ button, menu }) => [button, menu]), this.clear];
    for (const child of [...this.element.children]) if (!wanted.includes(child)) child.remove();
    wanted.forEach((each, at) => each.parentNode || this.element.insertBefore(each, this.element.children[at] ?? null));
    for (const { field, button, menu } of menus) {
      const values = here.all(field.name);
      const said = values.length > 2 ? `${values.length} values` : values.map((value) => value || "none").join(", ");
      fill(button, [field.label, said && `: ${said}`]).classList.toggle("active", values.length > 0);
      for (const box of menu.querySelectorAll("input")) box.checked = values.includes(box.value);
    }
    this.clear.hidden = !active.length && !here.query;
  }

  reset() {
    this.change(
      Object.fromEntries(["q", ...this.rows.filteredBy(here).map(({ name }) => name)].map((name) => [name, null])),
    );
  }

  build(field) {
    const button = html("button", { class: "opens", "data-filter": field.name });
    const onbeforetoggle = (event) => event.newState === "open" && fill(menu, [this.options(field)]);
    const menu = html("div", { class: "menu", popover: "", role: "group", "aria-label": field.label, onbeforetoggle });
    hang(menu, button);
    return { field, button, menu };
  }

  options(field) {
    const counts = new Map(here.all(field.name).map((value) => [value, 0]));
    for (const row of this.rows.matching(here, field)) {
      for (const item of field.items(row)) counts.set(item, (counts.get(item) ?? 0) + 1);
    }
    const isChosen = (value) => here.all(field.name).includes(value);
    const option = (value) => {
      const onchange = ({ target }) => {
        const others = here.all(field.name).filter((each) => each !== value);
        this.change({ [field.name]: target.checked ? [...others, value] : others });
      };
      const box = html("input", { type: "checkbox", value, checked: isChosen(value), onchange });
      return html("label", {}, box, html("span", {}, value || "none"), html("small", {}, formatted(counts.get(value))));
    };
    const values = [...counts.keys()].sort((a, b) => isChosen(b) - isChosen(a) || compareTexts(a, b));
    return values.length ? longList(values, option, 4 * LISTED) : remark("No row is left to filter.");
  }
}

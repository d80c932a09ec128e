// A tab with a table. Every row is searched, and the matches are drawn a page at a time.

const PAGE_ROWS = 200;
const LONG_CELL = 24;

class Table {
  constructor({ id, fields, columns, filters, rows }) {
    Object.assign(this, { fields, columns, filters, rows });
    const oninput = () => this.filter();
    this.search = html("input", { type: "search", placeholder: "Search ( / )", "aria-label": "Search", oninput });
    this.menus = filters.map((field) => {
      const values = [...new Set(rows.map((row) => row[field]))].sort();
      const options = values.map((value) => html("option", { value }, value || "(none)"));
      const any = html("option", {}, `${fields[field][0]}: any`);
      return html("select", { "aria-label": fields[field][0], oninput }, any, options);
    });
    this.count = html("span", { role: "status" });
    this.body = html("tbody", { onkeydown: (event) => this.onKey(event) });
    this.more = html("button", { onclick: () => this.extend() }, "Show more");
    const head = html("tr", {}, columns.map((field) => html("th", { class: fields[field][1] }, fields[field][0])));
    byId(`tab-${id}`).append(
      html("div", { class: "tools" }, this.search, this.menus, this.count),
      html("div", { class: "rows" }, html("table", {}, html("thead", {}, head), this.body), this.more),
    );
    this.texts = rows.map((row) => fields.map((_, field) => this.text(row, field)).join("\n").toLowerCase());
    this.filter();
  }

  enter() {
    this.rest();
  }

  rest() {
    choose();
    hidePanel();
  }

  text(row, field) {
    const [kind, value] = [this.fields[field][1], row[field]];
    if (value === null || kind === "steps") return "";
    return kind === "place" ? readPlace(value).label : kind === "number" ? formatted(value) : String(value);
  }

  filter() {
    const matches = matcher(this.search.value);
    const allowed = (row) =>
      this.menus.every((menu, at) => menu.selectedIndex === 0 || menu.value === row[this.filters[at]]);
    this.found = this.rows.filter((row, number) => matches(this.texts[number]) && allowed(row));
    fill(this.count, [`${formatted(this.found.length)} of ${formatted(this.rows.length)}`]);
    fill(this.body, []);
    this.extend();
    this.body.rows[0]?.setAttribute("tabindex", 0);
  }

  extend() {
    const drawn = this.body.rows.length;
    this.body.append(...this.found.slice(drawn, drawn + PAGE_ROWS).map((row) => this.drawRow(row)));
    this.more.hidden = this.body.rows.length === this.found.length;
  }

  drawRow(row) {
    const cells = this.columns.map((field) => {
      const text = this.text(row, field);
      const content = this.filters.includes(field) ? badge(text) : breakable(text);
      return html("td", { class: `${this.fields[field][1]} ${text.length > LONG_CELL ? "long" : ""}` }, content);
    });
    const select = (event) => this.select(event.currentTarget, row);
    return html("tr", { tabindex: -1, onfocus: select, onclick: select }, cells);
  }

  select(element, row) {
    this.body.querySelector("[tabindex='0']").setAttribute("tabindex", -1);
    element.setAttribute("tabindex", 0);
    choose(element);
    const cells = this.fields.map(([label, kind], field) => ({ label, kind, field, value: row[field] }));
    const of = (...kinds) => cells.filter(({ kind, value }) => kinds.includes(kind) && value !== null);
    showPanel(
      this.text(row, this.columns[0]),
      facts(of("text", "number").map(({ label, field }) => [label, this.text(row, field)])),
      of("place").map(({ label, value }) => part(label, [excerpt(readPlace(value))])),
      of("steps").map(({ label, value }) => part(label, excerpts(readSteps(value)))),
    );
  }

  onKey(event) {
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    if (event.key === "ArrowUp") return event.target.previousElementSibling?.focus();
    if (!event.target.nextElementSibling) this.extend();
    event.target.nextElementSibling?.focus();
  }
}

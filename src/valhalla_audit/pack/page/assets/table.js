// A tab with a table. All rows are equally high, so that only those in sight need be drawn, and none moves when the
// panel takes its share of the width.

const TALL_ROW = 46;
const LOW_ROW = 28; // where there are marks
const SPARE_ROWS = 10;

class Table {
  constructor(rows) {
    const hasMarks = rows.columns.some((field) => field.marks);
    Object.assign(this, { rows, found: [], height: hasMarks ? LOW_ROW : TALL_ROW, scrolled: 0 });
    const label = `Search ${rows.title}`;
    const oninput = (event) => goTyped(this.closed, event.target.value);
    const onkeydown = (event) => ["Enter", "ArrowDown"].includes(event.key) && this.enter(event);
    this.search = html("input", {
      type: "search",
      placeholder: `${label} ( f )`,
      "aria-label": label,
      oninput,
      onkeydown,
    });
    this.filters = new Filters(rows, (changes) => go(this.closed.with(changes)));
    this.count = html("span", { role: "status" });
    this.widths = rows.columns.map((field) => columnWidth(field, rows));
    this.heads = rows.columns.map((field) => this.drawHead(field));
    this.body = html("tbody", {});
    const keys = { onkeydown: (event) => this.onKey(event), onfocus: (event) => this.onFocus(event) };
    const role = { role: "grid", "aria-label": rows.title, tabindex: 0, class: hasMarks && "low" };
    this.table = html("table", { ...role, ...keys }, html("thead", {}, html("tr", {}, this.heads)), this.body);
    this.spacer = html("div", {}, this.table);
    this.nothing = html("div", { class: "nothing" });
    this.frame = html("div", { class: "rows", tabindex: -1, onscroll: () => this.draw() }, this.spacer, this.nothing);
    const tools = html("div", { class: "tools" }, this.search, this.filters.element, this.count);
    byId(`tab-${rows.id}`).append(...nodesOf([tools, hasMarks && marksLegend(), this.frame]));
    new ResizeObserver(() => this.frame.clientWidth && (this.fitColumns(), this.draw())).observe(this.frame);
  }

  // The present address, with no row chosen.
  get closed() {
    return here.with({ row: null, to: null });
  }

  follow(isEntered) {
    const [{ rows }, edge, listed] = [this, this.frame.offsetTop, String(this.closed)];
    const isNewList = listed !== this.listed;
    if (isNewList) Object.assign(this, { listed, found: rows.listed(here), drawn: "", cursor: undefined });
    const named = here.get("row") === null ? undefined : rows.rowsByKey().get(here.get("row"));
    const at = this.found.indexOf(named);
    const isNewRow = named !== this.chosen;
    this.chosen = at < 0 ? undefined : named;
    if (at < 0) panel.hide();
    else panel.show(`${rows.id} ${named}`, this.closed, () => describeRow(rows, named));
    this.showControls();
    this.fitColumns();

    // Beside the panel the controls may take another line. The rows stay where they were on the screen.
    const kept = isEntered ? this.scrolled : Math.max(0, this.frame.scrollTop + this.frame.offsetTop - edge);
    this.draw(isNewList ? 0 : kept);
    if (at >= 0 && (isNewList || isNewRow || isEntered)) this.reveal(at, isNewList);
    if (at >= 0) this.cursor = at;
    this.mark();
  }

  showControls() {
    const { rows, found } = this;
    showValue(this.search, here.query);
    this.filters.follow();
    const lost = here.get("row") !== null && this.chosen === undefined && "; the link's row is not among them";
    fill(this.count, [`${formatted(found.length)} of ${formatted(rows.all.length)}`, lost]);
    const elsewhere = here.query && html("a", { href: addressOf("search", { q: here.query }) }, "Search everything");
    fill(this.nothing, [!found.length && html("p", {}, "No row matches. ", elsewhere)]);
    rows.columns.forEach(({ name }, column) => {
      this.heads[column].ariaSort = ["ascending", "descending"][[name, `-${name}`].indexOf(here.get("sort"))] ?? null;
    });
    this.table.ariaRowCount = found.length + 1;
  }

  focus() {
    focusQuietly(this.table);
  }

  // A first click sorts numbers downwards and words upwards, a second the other way, and a third not at all.
  drawHead(field) {
    const orders = [field.name, `-${field.name}`];
    if (field.kind === "number") orders.reverse();
    const onclick = () => go(here.with({ sort: orders[orders.indexOf(here.get("sort")) + 1] }));
    const heading = html("button", { onclick }, field.label);
    return html("th", { class: field.kind }, heading, field.marks?.length > 0 && markLabels(field.marks));
  }

  // What no column wants goes to the last.
  fitColumns() {
    const sum = (name) => this.widths.reduce((total, width) => total + width[name], 0);
    const spare = Math.max(0, this.frame.clientWidth - sum("least"));
    const share = Math.min(1, spare / (sum("wants") || 1));
    this.widths.forEach(({ least, wants }, column) => {
      const rest = column === this.widths.length - 1 ? spare - share * sum("wants") : 0;
      this.heads[column].style.width = `${Math.floor(least + share * wants + rest)}px`;
    });
  }

  draw(top = this.frame.scrollTop) {
    if (!this.frame.clientHeight) return;
    const first = Math.max(0, (Math.floor(top / this.height / SPARE_ROWS) - 1) * SPARE_ROWS);
    const last = Math.min(this.found.length, first + Math.ceil(this.frame.clientHeight / this.height) + 3 * SPARE_ROWS);
    if (this.drawn !== `${first} ${last}`) {
      this.drawn = `${first} ${last}`;
      this.spacer.style.padding = `${first * this.height}px 0 ${(this.found.length - last) * this.height}px`;
      fill(
        this.body,
        this.found.slice(first, last).map((row, at) => this.drawRow(row, first + at)),
      );
      this.mark();
    }
    if (this.frame.scrollTop !== top) this.frame.scrollTop = top;
    this.scrolled = top;
  }

  drawRow(row, at) {
    const attributes = { id: `${this.rows.id}-${row}`, "aria-rowindex": at + 2, style: { height: `${this.height}px` } };
    const onclick = () => this.choose(at, false);
    return html(
      "tr",
      { ...attributes, onclick },
      this.rows.columns.map((field) => drawCell(field, row)),
    );
  }

  mark() {
    const id = `${this.rows.id}-${this.chosen}`;
    for (const each of this.body.rows) each.ariaSelected = each.id === id;
    this.table.setAttribute("aria-activedescendant", byId(id) ? id : "");
  }

  reveal(at, inMiddle) {
    const room = this.frame.clientHeight - this.table.tHead.offsetHeight - this.height;
    const [highest, now] = [at * this.height, this.frame.scrollTop];
    if (now <= highest && now >= highest - room) return;
    const isNear = !inMiddle && now <= highest + this.height && now >= highest - room - this.height;
    const top = isNear ? Math.min(highest, Math.max(now, highest - room)) : highest - room / 2;
    this.draw(Math.round(Math.max(0, Math.min(top, (this.found.length - 1) * this.height - room))));
  }

  choose(at, inPassing) {
    const row = this.found[Math.max(0, Math.min(this.found.length - 1, at))];
    if (row !== undefined && row !== this.chosen) go(this.closed.with({ row: this.rows.keys()[row] }), inPassing);
  }

  enter(event) {
    event.preventDefault();
    this.focus();
    this.choose(0, false);
  }

  // Tab chooses a row, as a click would.
  onFocus(event) {
    if (isTabbedTo(event) && this.chosen === undefined)
      this.choose(Math.ceil(this.frame.scrollTop / this.height), false);
  }

  onKey(event) {
    if (event.target !== this.table || event.ctrlKey || event.metaKey || event.altKey) return;
    const at = this.cursor ?? -1;
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: Infinity, Enter: at }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    this.choose(next, this.chosen !== undefined);
    if (event.key === "Enter") panel.element.focus();
  }
}

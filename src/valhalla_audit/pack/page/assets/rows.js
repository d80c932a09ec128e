// The rows of a table, and which of them an address asks for. A row is its number.

// Words that sort by their meaning.
const WORD_ORDER = ["high", "medium", "low", "error", "warning", "note", "violated", "unknown", "waived", "holds"];
const BY_PHRASE = 6; // the rank of a row that has the query's words in their order, but not in a name
const NO_FIT = 8;
const compareTexts = new Intl.Collator("en", { numeric: true }).compare;

class Field {
  constructor(raw) {
    Object.assign(this, raw);
  }

  value(row) {
    const cell = this.cells[row];
    if (this.kind === "text") return this.values[cell];
    if (this.kind === "list") return cell.map((item) => this.values[item]);
    return this.kind === "place" ? readPlace(cell) : this.kind === "steps" ? readSteps(cell) : cell;
  }

  // What a filter or a search goes by. It is never an empty list, so that "none" can be asked for.
  items(row) {
    if (this.kind !== "list") return [this.text(row)];
    return this.cells[row].length ? this.value(row) : [""];
  }

  text(row) {
    if (this.kind === "steps") return "";
    const value = this.value(row) ?? "";
    if (this.kind === "list") return value.join(", ");
    return value === "" ? "" : this.kind === "place" ? value.label : this.kind === "number" ? formatted(value) : value;
  }

  // Empty cells come last in either direction.
  sorted(rows, sign) {
    const isNumber = this.kind === "number";
    const keys = new Map(rows.map((row) => [row, isNumber ? (this.cells[row] ?? "") : this.text(row)]));
    const isRanked = this.values?.every((each) => WORD_ORDER.includes(each));
    const byMeaning = (a, b) => WORD_ORDER.indexOf(a) - WORD_ORDER.indexOf(b);
    const compare = isNumber ? (a, b) => a - b : isRanked ? byMeaning : compareTexts;
    return rows.toSorted((one, other) => {
      const [a, b] = [keys.get(one), keys.get(other)];
      return (a === "") - (b === "") || sign * compare(a, b);
    });
  }
}

class Rows {
  constructor(id) {
    const { size, fields, columns, filters, names, key } = stored(`table ${id}`);
    this.id = id;
    this.title = page.tables.find(([each]) => each === id)[1];
    this.all = Array.from({ length: size }, (_, row) => row);
    this.fields = new Map(fields.map((raw) => [raw.name, new Field(raw)]));
    const named = (list) => list.map((name) => this.fields.get(name));
    Object.assign(this, {
      columns: named(columns),
      filters: named(filters),
      names: named(names),
      key: named([key])[0],
    });
    // Not a column, but a filter that every table with a place has.
    const place = [...this.fields.values()].find((field) => field.kind === "place");
    this.file = place && { name: "file", label: "File", items: (row) => [place.value(row)?.path ?? ""] };
  }

  value(row, name) {
    return this.fields.get(name)?.value(row);
  }

  // The first field that says something of a row.
  titleOf(row) {
    return [...this.names, ...this.columns].find((field) => field.text(row)) ?? this.key;
  }

  // Rows with one key are told apart as `name`, `name~2` and so on.
  keys = memoized(() => {
    const seen = new Map();
    return this.all.map((row) => {
      const key = this.key.text(row);
      seen.set(key, (seen.get(key) ?? 0) + 1);
      return seen.get(key) > 1 ? `${key}~${seen.get(key)}` : key;
    });
  });

  rowsByKey = memoized(() => new Map(this.keys().map((key, row) => [key, row])));

  addressOf(row, parameters = {}) {
    return addressOf(this.id, { ...parameters, row: this.keys()[row] });
  }

  texts = memoized(() => {
    const fields = [...this.fields.values()].filter((field) => field.kind !== "number");
    return this.all.map((row) => searchable(fields.map((field) => field.text(row)).join("\n")));
  });

  // The rows that have every word of a query, each with its rank, the best first.
  search(query) {
    const [matches, rank, texts] = [matcher(query), ranker(query), this.texts()];
    const [found, phrase] = [[], searchable(query.trim())];
    for (const row of this.all) {
      if (!matches(texts[row])) continue;
      let best = texts[row].includes(phrase) ? BY_PHRASE : BY_PHRASE + 1;
      // A row's own name goes before the same match of one of its other names.
      this.names.forEach((field, at) =>
        field.items(row).forEach((name) => (best = Math.min(best, rank(name) + at / 8))),
      );
      found.push({ row, rank: best });
    }
    return found.sort((a, b) => a.rank - b.rank);
  }

  // The fields that an address filters by.
  filteredBy(address) {
    return [...this.fields.values(), this.file].filter((field) => field && address.all(field.name).length);
  }

  // A row must have one of the values of each filter, save that of the field `apart`.
  matching(address, apart) {
    let rows = address.query.trim() ? this.search(address.query).map(({ row }) => row) : this.all;
    for (const field of this.filteredBy(address).filter((each) => each !== apart)) {
      const allowed = new Set(address.all(field.name));
      rows = rows.filter((row) => field.items(row).some((item) => allowed.has(item)));
    }
    return rows;
  }

  listed(address) {
    const [, minus, name] = /^(-?)(.*)$/s.exec(address.get("sort") ?? "");
    const rows = this.matching(address);
    return this.fields.get(name)?.sorted(rows, minus ? -1 : 1) ?? rows;
  }
}

// Undefined for a table that the page lacks, or that is empty.
const rowsOf = memoized((id) => (page.tables.some(([each]) => each === id) ? new Rows(id) : undefined));

// Backticks are not shown, so they are not searched for; nor is the ellipsis of a label that was copied.
const searchable = (text) => text.toLowerCase().replace(/[`…]/g, "");

// A test of searchable text, which passes when it has every word of the query.
function matcher(query) {
  const words = searchable(query).split(/\s+/);
  return (text) => words.every((word) => text.includes(word));
}

// How well a name fits a query, from 0: the whole name, its last parts, a part within, a part's start, any piece.
// Letters of the same case fit a little better.
function ranker(query) {
  const [typed, wanted] = [query.trim(), searchable(query.trim())];
  const isEdge = (letter) => letter === undefined || ".:/".includes(letter);
  return (name) => {
    const text = name.toLowerCase();
    if (text === wanted) return name === typed ? 0 : 1;
    let best = NO_FIT;
    for (let at = text.indexOf(wanted); wanted && at >= 0; at = text.indexOf(wanted, at + 1)) {
      const after = text[at + wanted.length];
      best = Math.min(best, !isEdge(text[at - 1]) ? 5 : after === undefined ? 2 : isEdge(after) ? 3 : 4);
    }
    return name.includes(typed) ? best : best + 0.5;
  };
}

// A table's cells, and how wide its columns are.

const LETTER = 7.6;
const CELL_PADDING = 24;
const SHORT_CELL = 20; // letters; a column with longer cells wraps them, and shares the room that is left
const LONG_COLUMN = 170;
const NAME_COLUMN = 260;
const WIDEST = { text: 800, place: 440 };
const SAMPLED_ROWS = 500;
const MARK = 15;
const BAND = 132;
const UNKNOWN_TYPES = "unknown types";
const BANDS = { "no kernel": "bad", "special cases only": "unsure" };

function drawCell(field, row) {
  const text = field.text(row);
  if (field.marks) return html("td", {}, drawMarks(field.marks, field.value(row)));
  const content = field.kind === "place" ? fileOverFolder(text) : html("div", { class: "clamp" }, wordsOf(field, text));
  return html("td", { class: field.kind, title: text.length > SHORT_CELL && visible(text) }, content);
}

function fileOverFolder(label) {
  const [, folder, file, line] = /^(.*\/(?=.))?(.*?)(:\d+)?$/s.exec(label);
  return [
    html("div", { class: "file" }, html("span", {}, file), line),
    folder && html("small", { class: "folder" }, html("bdi", {}, folder)),
  ];
}

// A square for each mark, or one band with a word where no mark is known.
function drawMarks(marks, items) {
  if (!marks.some((mark) => items.includes(mark))) {
    return html(
      "div",
      { class: `band ${BANDS[items[0]] ?? "open"}`, style: { width: `${widthOfMarks(marks) - 2}px` } },
      items[0],
    );
  }
  const otherwise = items.includes(UNKNOWN_TYPES) ? ["open", "not known"] : ["unseen", "not seen"];
  const squares = marks.map((mark) => {
    const [state, words] = items.includes(mark) ? ["seen", "seen"] : otherwise;
    return html("i", { class: state, title: visible(`${mark}: ${words}`) });
  });
  return html("div", { class: "marks", role: "img", "aria-label": items.join(", ") }, squares);
}

function widthOfMarks(marks) {
  return Math.max(marks.length * MARK, BAND);
}

function markLabels(marks) {
  return html(
    "div",
    { class: "marks labels" },
    marks.map((mark) => html("span", {}, mark)),
  );
}

function marksLegend() {
  const key = (state, words) => html("span", {}, html("i", { class: state }), words);
  return html(
    "p",
    { class: "key" },
    key("seen", "type seen"),
    key("unseen", "type not seen"),
    key("open", "has a kernel, types not known"),
  );
}

// The `least` width of a column, and how much more it `wants`.
function columnWidth(field, rows) {
  if (field.marks) return { least: widthOfMarks(field.marks) + CELL_PADDING, wants: 0 };
  const step = Math.ceil(rows.all.length / SAMPLED_ROWS);
  const sample = rows.all.filter((row) => row % step === 0).map((row) => field.text(row).length);
  const lengths = sample.filter(Boolean).sort((a, b) => a - b);
  // A few long cells do not widen their column, but every short word is shown whole.
  const words = (field.values ?? []).map((text) => text.length).filter((length) => length <= SHORT_CELL);
  const longest = words.reduce((a, b) => Math.max(a, b), lengths[Math.floor(lengths.length * 0.95)] ?? 0);
  const whole = Math.max(field.label.length * (LETTER + 1), longest * LETTER) + CELL_PADDING + 12;
  const isLongName = field === rows.columns[0] && longest > 2 * SHORT_CELL;
  const least = isLongName ? NAME_COLUMN : longest > SHORT_CELL ? LONG_COLUMN : whole;
  return { least, wants: Math.max(0, Math.min(whole, WIDEST[field.kind] ?? WIDEST.text) - least) };
}

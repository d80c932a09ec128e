// The details beside a chain or a table, and the pieces that they are made of.

const LISTED = 30;
const TONES = {
  good: [
    "holds",
    "released",
    "owned",
    "returned",
    "exact",
    "reached",
    "located",
    "corroborated",
    "supported",
    "drawn",
    "kernel",
  ],
  bad: ["violated", "leak", "leak-on-path", "refuted"],
  unsure: ["unknown", "partial", "possible", "not reached", "no match", "unmatched"],
  calm: ["native"],
  plain: ["waived", "skipped", "python"],
};
const JUDGED = ["verdict", "status"]; // the fields whose values get a colour

const panel = {
  element: byId("panel"),

  // `describe` gives the title and the parts. It runs only for a new `subject`, so the panel keeps its scroll position
  // while the address changes in other ways. `closed` is the address without the panel, if it can be closed.
  show(subject, closed, describe) {
    this.closed = closed;
    this.element.hidden = false;
    this.element.classList.toggle("resting", !closed);
    if (subject !== this.subject) {
      Object.assign(this, { subject, followers: [] });
      const [title, ...parts] = describe();
      const close = closed && html("button", { class: "close", onclick: () => this.close() }, "Close");
      fill(this.element, [html("div", { class: "title" }, html("h2", {}, title), close), parts, html("footer", {})]);
      this.element.scrollTop = 0;
    }
    for (const follow of this.followers) follow();
    explainMissingLinks(this.element, this.element.lastChild);
  },

  hide() {
    this.element.hidden = true;
    this.subject = this.closed = undefined;
  },

  close() {
    if (!this.closed) return;
    const hadFocus = this.element.contains(document.activeElement);
    go(this.closed);
    if (hadFocus) openTab.focus();
  },

  // A part of the panel that is drawn again for each address.
  following(draw) {
    const part = html("div", {});
    this.followers.push(() => fill(part, [draw()]));
    return part;
  },

  turnPage(pages) {
    this.element.scrollTop += pages * 0.8 * this.element.clientHeight;
  },
};

function badge(word) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(word));
  return tone ? html("span", { class: `badge ${tone}` }, word) : word;
}

function facts(pairs) {
  const given = pairs.filter(([, value]) => nodesOf([value]).length);
  return html(
    "dl",
    {},
    given.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );
}

function part(heading, ...items) {
  return nodesOf(items).length > 0 && [html("h3", {}, heading), items];
}

function remark(...words) {
  return html("p", { class: "remark" }, words);
}

// The first of some items, and a button that adds more, twice as many each time.
function longList(items, draw, first = LISTED) {
  if (items.length <= first) return items.map(draw);
  const extend = ({ currentTarget: button }) => {
    const added = nodesOf([longList(items.slice(first), draw, 2 * Math.max(first, LISTED))]);
    button.replaceWith(...added);
    added[0].focus?.({ preventScroll: true });
  };
  const more = html("button", { class: "more", onclick: extend }, `and ${formatted(items.length - first)} more`);
  return [items.slice(0, first).map(draw), more];
}

// A command to run in the source's folder, quoted for a POSIX shell.
function command(...words) {
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const code = html("code", {}, ["valhalla", ...words, ...page.options].map(quoted).join(" "));
  const copy = async ({ currentTarget: button }) => {
    getSelection().selectAllChildren(code);
    const isCopied = await navigator.clipboard?.writeText(code.textContent).then(
      () => true,
      () => false,
    );
    fill(button, [isCopied ? "Copied" : "Selected"]);
  };
  return html("div", { class: "command" }, code, html("button", { onclick: copy }, "Copy"));
}

// The boxes and arrows of a folded chain.

const NAME_LETTER = 7.25;
const SMALL_LETTER = 6.05;
const NAME_LETTERS = 44;
const PLACE_LETTERS = 40;

// `boxes` go by their nodes. `links` go by their keys: the far node's number, or both ends' for an edge outside the tree.
class Drawing {
  constructor(chain, shown, actions) {
    Object.assign(this, { chain, actions, boxes: foldedBoxes(chain.nodes[0], shown), links: new Map() });
    const boxes = [...this.boxes.values()];
    boxes.forEach(measure);
    for (let box = this.boxes.get(goal(chain)); box; box = box.parent) box.leads = true;
    this.area = layOut(boxes[0]);
    const links = boxes
      .slice(1)
      .map((box) => this.drawLink(`${box.node.number}`, box.way, route(box.parent, box), box));
    this.elements = [links, boxes.map((box) => this.drawBox(box)), boxes.map((box) => this.drawDetours(box))];
  }

  // Edges outside the tree would hide it, so they show only for the chosen box. Tab leads to the `current` one.
  // Boxes that were just `opened` stand out from the earlier ones.
  mark(chosenBox, chosenLink, current, opened) {
    const fresh = new Set([chosenBox, ...opened]);
    for (const box of this.boxes.values()) {
      box.element.classList.toggle("chosen", box === chosenBox);
      box.element.classList.toggle("earlier", opened.length > 0 && !fresh.has(box));
      box.element.setAttribute("tabindex", box === current ? 0 : -1);
    }
    for (const link of this.links.values()) {
      link.element.classList.toggle("chosen", link === chosenLink);
      link.element.classList.toggle("near", link === chosenLink || link.ends.includes(chosenBox?.node));
    }
  }

  drawBox(box) {
    const { node } = box;
    const attributes = {
      class: `node ${node.role}`,
      transform: `translate(${box.x} ${box.y})`,
      role: "button",
      onfocus: (event) => isTabbedTo(event) && this.actions.choose(node),
      onclick: () => this.actions.choose(node),
      ondblclick: () => this.actions.open(node),
    };
    const unfollowed = node.stops.some((stop) => stop.reason !== "external");
    const unfold = (event) => (event.stopPropagation(), this.actions.open(node));
    box.element = svg(
      "g",
      attributes,
      svg("title", {}, `${node.name}\n${node.place.label}`),
      svg("rect", { width: box.width, height: BOX_HEIGHT, rx: 5 }),
      svg("text", { class: "name", x: 8, y: 15 }, box.name),
      svg("text", { x: 8, y: 29 }, box.where),
      box.folded.length > 0 && pill(`+${box.folded.length}`, box.width, BOX_HEIGHT, { class: "pill", onclick: unfold }),
      unfollowed && pill("?", box.width, -2, { class: "pill stops" }),
    );
    if (node.heat) box.element.style.setProperty("--heat", `${Math.round(15 + 85 * node.heat[0])}%`);
    return box.element;
  }

  drawDetours(box) {
    const { node } = box;
    return [...new Set(node.edges.map((edge) => edge.far))]
      .filter((far) => this.boxes.has(far) && far.parent !== node)
      .map((far) =>
        this.drawLink(`${node.number}-${far.number}`, [surestEdge(node, far)], detour(box, this.boxes.get(far))),
      );
  }

  // A link of the tree leads to a `box`.
  drawLink(key, way, { whole, own, labelX }, box) {
    const possible = way.some((edge) => edge.confidence === "possible");
    const words = [way.length > 1 && `through ${way.length - 1}`, way.some((edge) => edge.condition) && "#if"];
    const kind = `${box ? "" : "again"} ${way.length > 1 ? "through" : possible ? "possible" : ""}`;
    const head = this.chain.direction === "callers" ? "marker-start" : "marker-end";
    const element = svg(
      "g",
      { class: `link ${kind}`, onclick: () => this.actions.chooseLink(key) },
      svg("path", { class: "stroke", d: whole, [head]: "url(#head)" }),
      svg("path", { class: "grip", d: own }),
      box && svg("text", { x: labelX, y: box.y - 4 }, words.filter(Boolean).join(", ")),
    );
    this.links.set(key, { element, way, ends: [way[0].source, way[0].target], box: this.boxes.get(way.at(-1).far) });
    return element;
  }
}

// What a reader most wants to find. The story lists its nodes from the most telling.
function goal({ story }) {
  const tests = [(node) => node.heat, ...["kernel", "registry", "glue"].map((role) => (node) => node.role === role)];
  return tests.map((test) => story.find(test)).find(Boolean);
}

function measure(box) {
  const { title, place } = box.node;
  box.name = visible(
    labelOf({ ...box.node, title: title.length > NAME_LETTERS ? `…${title.slice(1 - NAME_LETTERS)}` : title }),
  );
  const parts = place.label.split("/");
  while (parts.length > 1 && parts.join("/").length > PLACE_LETTERS) parts.shift();
  box.where = visible(parts.join("/") === place.label ? place.label : `…/${parts.join("/")}`);
  box.width = Math.ceil(Math.max(columns(box.name) * NAME_LETTER, columns(box.where) * SMALL_LETTER)) + 16;
}

// East Asian letters take two columns.
function columns(text) {
  return text.length + (text.match(/[\u2e80-\uffef]/g)?.length ?? 0);
}

function pill(text, right, y, attributes) {
  const width = text.length * SMALL_LETTER + 9;
  return svg(
    "g",
    { ...attributes, transform: `translate(${right - width - 2} ${y - 5})` },
    svg("rect", { width, height: 13, rx: 6.5 }),
    svg("text", { x: width / 2, y: 10 }, text),
  );
}

// The tab that draws one chain at a time.

const NAME_LETTER = 7.25;
const SMALL_LETTER = 6.05;
const NAME_LETTERS = 44;
const PLACE_LETTERS = 40;
const ZOOM_STEP = 1.25;
const PAN_STEP = 80;

class Figure {
  constructor() {
    this.viewport = new Viewport(byId("canvas"), byId("scene"));
    const label = ({ entry, direction }) => (direction === "forward" ? entry : `${entry} (${direction})`);
    fill(byId("entry"), data.chains.map((chain) => html("option", {}, label(chain))));
    byId("entry").addEventListener("change", (event) => location.replace(`#chains/${event.target.selectedIndex + 1}`));
    byId("find").addEventListener("input", (event) => this.find(event.target.value));
    byId("find").addEventListener("keydown", (event) => {
      if (event.key === "Enter") setTimeout(() => byId("panel").querySelector(".jump")?.click());
    });
    byId("zoom-in").addEventListener("click", () => this.viewport.zoom(ZOOM_STEP));
    byId("zoom-out").addEventListener("click", () => this.viewport.zoom(1 / ZOOM_STEP));
    byId("fit").addEventListener("click", () => this.viewport.fit(this.area));
    byId("refold").addEventListener("click", () => this.start());
    byId("canvas").addEventListener("keydown", (event) => this.onKey(event));
  }

  // `position` counts from 1, as in the address.
  enter(position) {
    const number = data.chains[position - 1] ? position - 1 : (this.number ?? 0);
    if (number === this.number) return this.rest();
    this.number = byId("entry").selectedIndex = number;
    this.chain = readChain(data.chains[number]);
    byId("canvas").classList.toggle("timed", this.chain.nodes.some((node) => node.heat));
    this.start();
  }

  start() {
    this.shown = new Set(this.chain.story);
    this.current = this.chain.nodes[0];
    byId("find").value = "";
    this.rest();
    this.draw();
    this.viewport.open(this.area, this.boxes.get(this.current));
  }

  rest() {
    choose();
    describeChain(this.chain, (node) => this.go(node));
  }

  find(query) {
    if (!query.trim()) return this.rest();
    const matches = matcher(query);
    const found = this.chain.nodes.filter((node) => matches(`${node.name} ${node.place.label}`.toLowerCase()));
    showPanel(`${formatted(found.length)} found`, jumps(found, (node) => this.go(node)));
  }

  draw() {
    this.boxes = foldedBoxes(this.chain.nodes[0], this.shown);
    const boxes = [...this.boxes.values()];
    boxes.forEach(measure);
    for (let box = this.boxes.get(goal(this.chain)); box; box = box.parent) box.leads = true;
    this.area = layOut(boxes[0]);
    this.detours = boxes.flatMap((box) => this.drawDetours(box));
    const links = boxes.slice(1).map((box) => this.drawLink(box.way, route(box.parent, box), "", box));
    fill(byId("scene"), [links, boxes.map((box) => this.drawBox(box)), this.detours.map((each) => each.element)]);
    fill(byId("shown"), [`${formatted(boxes.length)} of ${formatted(this.chain.nodes.length)} nodes`]);
  }

  drawBox(box) {
    const { node } = box;
    const attributes = {
      class: `node ${node.role}`,
      transform: `translate(${box.x} ${box.y})`,
      role: "button",
      tabindex: node === this.current ? 0 : -1,
      onfocus: () => this.select(box),
      onclick: () => this.select(box),
      ondblclick: () => this.open(node),
    };
    const unfollowed = node.stops.some((stop) => stop.reason !== "external");
    const unfold = (event) => (event.stopPropagation(), this.open(node));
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

  // Edges outside the tree would hide it, so they show only for the chosen box.
  drawDetours(box) {
    const others = new Set(box.node.edges.map((edge) => edge.far));
    return [...others]
      .filter((far) => this.shown.has(far) && far.parent !== box.node)
      .map((far) => ({
        ends: [box.node, far],
        element: this.drawLink([surestEdge(box.node, far)], detour(box, this.boxes.get(far)), "again"),
      }));
  }

  drawLink(way, { whole, own, labelX }, kind, box) {
    const possible = way.some((edge) => edge.confidence === "possible");
    const words = [way.length > 1 && `through ${way.length - 1}`, way.some((edge) => edge.condition) && "#if"];
    const onclick = (event) => (choose(event.currentTarget), describeWay(way));
    const head = this.chain.direction === "callers" ? "marker-start" : "marker-end";
    return svg(
      "g",
      { class: `link ${kind} ${way.length > 1 ? "through" : possible ? "possible" : ""}`, onclick },
      svg("path", { class: "stroke", d: whole, [head]: "url(#head)" }),
      svg("path", { class: "grip", d: own }),
      box && svg("text", { x: labelX, y: box.y - 4 }, words.filter(Boolean).join(", ")),
    );
  }

  select(box) {
    this.boxes.get(this.current).element.setAttribute("tabindex", -1);
    this.current = box.node;
    box.element.setAttribute("tabindex", 0);
    choose(box.element);
    for (const { ends, element } of this.detours) element.classList.toggle("near", ends.includes(box.node));
    describeNode(box, (node) => this.go(node), () => this.open(box.node));
  }

  go(node) {
    if (!this.shown.has(node)) this.show(withFork(node, this.shown));
    const box = this.boxes.get(node);
    this.viewport.reveal(box);
    box.element.focus({ preventScroll: true });
  }

  // The node stays where it is on the screen, and the drawing grows around it.
  open(node) {
    const before = this.boxes.get(node);
    this.show(node.children);
    const after = this.boxes.get(node);
    this.viewport.pan((before.x - after.x) * this.viewport.scale, (before.y - after.y) * this.viewport.scale);
    this.go(node);
  }

  show(nodes) {
    for (const node of nodes) this.shown.add(node);
    this.draw();
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const box = this.boxes.get(this.current);
    const siblings = (box.parent?.children ?? [box]).toSorted((a, b) => a.x - b.x || a.y - b.y);
    const move = (to, dx, dy) => (event.shiftKey ? this.viewport.pan(dx, dy) : to && this.go(to.node));
    const action = {
      ArrowUp: () => move(box.parent, 0, PAN_STEP),
      ArrowDown: () => move(box.children.find((child) => child.children.length) ?? box.children[0], 0, -PAN_STEP),
      ArrowLeft: () => move(siblings[siblings.indexOf(box) - 1], PAN_STEP, 0),
      ArrowRight: () => move(siblings[siblings.indexOf(box) + 1], -PAN_STEP, 0),
      Enter: () => this.open(box.node),
      "+": () => this.viewport.zoom(ZOOM_STEP),
      "=": () => this.viewport.zoom(ZOOM_STEP),
      "-": () => this.viewport.zoom(1 / ZOOM_STEP),
      0: () => this.viewport.fit(this.area),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

// What a reader most wants to find. The story lists its nodes from the most telling.
function goal({ story }) {
  const tests = [(node) => node.heat, ...["kernel", "registry", "glue"].map((role) => (node) => node.role === role)];
  return tests.map((test) => story.find(test)).find(Boolean);
}

function measure(box) {
  const { title, backend, heat, place } = box.node;
  const name = title.length > NAME_LETTERS ? `…${title.slice(1 - NAME_LETTERS)}` : title;
  box.name = visible(name + (backend && ` [${backend}]`) + (heat ? `  ${heat[1]}` : ""));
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

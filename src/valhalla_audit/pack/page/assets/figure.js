// The tab that draws one chain at a time.
//
// Its address has the `entry`'s position from 1, or an `api`; what was `unfolded`; the chosen `node` or `link`; and `q`.

const ZOOM_STEP = 1.25;
const PAN_STEP = 80;
const DIRECTIONS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };

class Figure {
  constructor() {
    this.viewport = new Viewport(byId("canvas"), byId("scene"));
    byId("entry").addEventListener("change", (event) => go(new Address(event.target.value)));
    byId("find").addEventListener("input", (event) => goTyped(this.closed, event.target.value));
    byId("find").addEventListener("keydown", (event) => {
      if (event.key === "Enter" && here.query && this.found()[0]) this.visit(this.found()[0]);
    });
    byId("zoom-in").addEventListener("click", () => this.viewport.zoom(ZOOM_STEP));
    byId("zoom-out").addEventListener("click", () => this.viewport.zoom(1 / ZOOM_STEP));
    byId("fit").addEventListener("click", () => this.viewport.fit(this.drawing.area));
    byId("refold").addEventListener(
      "click",
      () => (go(this.closed.with({ unfolded: null, q: null })), this.showStart()),
    );
    byId("canvas").addEventListener("keydown", (event) => this.onKey(event));
  }

  // The present address, with nothing chosen.
  get closed() {
    return here.with({ node: null, link: null });
  }

  follow() {
    const isNew = this.load();
    for (const each of byId("tab-chains").children)
      each.toggleAttribute("hidden", (each.id === "no-chain") === Boolean(this.chain));
    if (!this.chain) return panel.hide();
    const node = this.named;
    this.draw([...here.all("unfolded"), ...(node ? [`${node.number}`] : [])]);
    const [box, link] = [this.drawing.boxes.get(node), this.drawing.links.get(here.get("link"))];
    if (node) this.current = node;
    const opened = this.justOpened();
    this.drawing.mark(box, link, this.currentBox, opened);
    showValue(byId("find"), here.query);
    this.describe(box, link, opened);
    if (isNew) this.showStart();
    if (box || link) this.viewport.reveal([box ?? link.box, ...opened]);
  }

  get named() {
    return this.chain.nodes[parseInt(here.get("node"))];
  }

  get currentBox() {
    return this.drawing.boxes.get(this.current) ?? this.drawing.boxes.get(this.chain.nodes[0]);
  }

  focus() {
    if (this.chain) focusQuietly(this.currentBox.element);
  }

  // Whether the address names another chain than the one that is drawn.
  load() {
    const api = here.get("api") !== null && allPaths().starts.has(here.get("api")) && here.get("api");
    const entry = page.chains[here.get("entry") - 1] ? Number(here.get("entry")) : 1;
    const name = String(addressOf("chains", api ? { api } : { entry }));
    if (name === this.name) return false;
    Object.assign(this, { name, drawing: undefined, current: undefined });
    this.chain = api ? chainOfPaths(api) : page.chains.length ? tracedChain(entry - 1) : undefined;
    const options = page.chains.map(([each, direction], at) =>
      html(
        "option",
        { value: addressOf("chains", { entry: at + 1 }) },
        each,
        direction !== "forward" && ` (${direction})`,
      ),
    );
    fill(byId("entry"), [api && html("option", { value: name }, `${api} (paths)`), options]).value = name;
    byId("canvas").classList.toggle("timed", Boolean(this.chain?.nodes.some((node) => node.heat)));
    return true;
  }

  // The boxes that the last step added, while the box that it opened is the chosen one.
  justOpened() {
    const unfolded = here.all("unfolded");
    if (!this.named || unfolded.pop() !== `${this.named.number}*`) return [];
    const earlier = shownNodes(this.chain, unfolded);
    return [...this.drawing.boxes.values()].filter((box) => !earlier.has(box.node));
  }

  // The chosen box stays where it is on the screen, and the drawing grows around it.
  draw(unfolded) {
    const [shown, last] = [shownNodes(this.chain, unfolded), this.drawing];
    if (last?.boxes.size === shown.size && [...shown].every((node) => last.boxes.has(node))) return;
    this.drawing = new Drawing(this.chain, shown, {
      choose: (node) => this.visit(node),
      open: (node) => this.open(node),
      chooseLink: (link) => go(this.closed.with({ link })),
    });
    const { boxes, elements } = this.drawing;
    fill(byId("scene"), elements);
    fill(byId("shown"), [`${formatted(boxes.size)} of ${formatted(this.chain.nodes.length)} nodes`]);
    const fixed = [this.named, this.chain.nodes[0]].find((node) => last?.boxes.has(node));
    if (fixed) {
      const [before, after, { scale }] = [last.boxes.get(fixed), boxes.get(fixed), this.viewport];
      this.viewport.pan((before.x - after.x) * scale, (before.y - after.y) * scale);
    }
  }

  describe(box, link, opened) {
    const visit = (node) => this.visit(node);
    const show = (closed, describe) => panel.show(String(here), closed, describe);
    if (box) show(this.closed, () => describeNode(box, opened, visit, () => this.open(box.node)));
    else if (link) show(this.closed, () => describeWay(link.way));
    else if (here.query.trim())
      show(here.with({ q: null }), () => [`${formatted(this.found().length)} found`, jumps(this.found(), visit)]);
    else show(undefined, () => describeChain(this.chain, visit));
  }

  // By all that a box shows, and by its whole name and place.
  found() {
    const [matches, rank] = [matcher(here.query), ranker(here.query)];
    const found = this.chain.nodes.filter((node) =>
      matches(searchable(`${node.name} ${labelOf(node)} ${node.place.label}`)),
    );
    const fit = (node) => Math.min(rank(node.name), rank(labelOf(node)));
    return found.sort((a, b) => fit(a) - fit(b));
  }

  showStart() {
    this.viewport.open(this.drawing.area, this.drawing.boxes.get(this.chain.nodes[0]));
  }

  // A node that was folded stays in sight when another is chosen.
  visit(node, inPassing = false) {
    const unfolded = here.all("unfolded");
    if (!shownNodes(this.chain, unfolded).has(node)) unfolded.push(node.number);
    go(this.closed.with({ unfolded, node: node.number }), inPassing);
    this.focus();
  }

  open(node) {
    if (!this.drawing.boxes.get(node).folded.length) return this.visit(node);
    go(this.closed.with({ unfolded: [...here.all("unfolded"), `${node.number}*`], node: node.number }));
    this.focus();
  }

  move([dx, dy], isPanning) {
    if (isPanning) return this.viewport.pan(-dx * PAN_STEP, -dy * PAN_STEP);
    const next = neighbour(this.currentBox, this.drawing.boxes.values(), [dx, dy]);
    if (next) this.visit(next.node, here.get("node") !== null);
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const zoom = (factor) => () => this.viewport.zoom(factor);
    const action = {
      Enter: () => this.open(this.currentBox.node),
      "+": zoom(ZOOM_STEP),
      "=": zoom(ZOOM_STEP),
      "-": zoom(1 / ZOOM_STEP),
      0: () => this.viewport.fit(this.drawing.area),
    }[event.key];
    if (!action && !DIRECTIONS[event.key]) return;
    event.preventDefault();
    if (action) action();
    else this.move(DIRECTIONS[event.key], event.shiftKey);
  }
}

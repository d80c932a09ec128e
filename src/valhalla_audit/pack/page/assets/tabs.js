// Shows the tab that the address names. A tab is built when it is first opened.

const built = new Map();
let openTab;

function buildTab(id) {
  if (id === "chains" && data.chains.length) return new Figure();
  const table = data.tables.find((each) => each.id === id);
  return table ? new Table(table) : { enter: hidePanel, rest: hidePanel };
}

function followAddress() {
  const [named, position] = location.hash.slice(1).split("/");
  const id = byId(`tab-${named}`) ? named : "overview";
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== `tab-${id}`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${id}` ? "page" : null;
  if (!built.has(id)) built.set(id, buildTab(id));
  openTab = built.get(id);
  openTab.enter(Number(position));
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") openTab.rest();
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    document.querySelector("section:not([hidden]) input")?.focus();
  }
});
addEventListener("hashchange", followAddress);
followAddress();

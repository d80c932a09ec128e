// Shows the view that the address names. A tab is built when it is first opened.

const tabOf = memoized((id) => {
  if (id === "search") return new Search();
  if (id === "chains") return new Figure();
  return rowsOf(id) ? new Table(rowsOf(id)) : { follow: () => panel.hide() };
});
const PAGE_TITLE = document.title;
const typedEarly = document.activeElement === byId("query") ? byId("query").value : "";
let openTab;

function followAddress() {
  here = new Address(location.hash);
  if (!byId(`tab-${here.tab}`)) here = new Address("overview");
  lastSeen[here.tab] = String(here);
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== `tab-${here.tab}`;
  document.body.dataset.tab = here.tab;
  const last = openTab;
  openTab = tabOf(here.tab);
  showValue(byId("query"), here.tab === "search" ? here.query : "");
  markTabs(openTab !== last);
  if (!history.state) history.replaceState(lastSeen, "");
  openTab.follow(openTab !== last);
  // A link that was followed is now hidden, and would leave the keyboard nowhere.
  const wasLeft =
    here.tab !== "search" && (document.activeElement === byId("query") || document.activeElement.closest("[hidden]"));
  if (wasLeft) openTab.focus?.();
}

function markTabs(isEntered) {
  for (const link of document.querySelectorAll("nav a")) {
    link.href = lastSeen[link.dataset.tab] ?? `#${link.dataset.tab}`;
    link.ariaCurrent = link.dataset.tab === here.tab ? "page" : null;
  }
  const current = document.querySelector("nav a[aria-current]");
  const name = current?.firstChild.textContent.trim() ?? "Search";
  document.title = here.tab === "overview" ? PAGE_TITLE : `${name} · ${PAGE_TITLE}`;
  if (byId("more")) {
    const isMinor = byId("minor").contains(current);
    fill(byId("more"), [isMinor ? name : "More"]).ariaCurrent = isMinor ? "page" : null;
  }
  if (isEntered) current?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  if (document.querySelector(":popover-open")) return;
  const isTyping = event.target.matches("input, select");
  const seek = (input) => input && (() => (input.focus(), input.select()));
  const turn = (pages) => panel.closed && !event.target.closest("#panel, select") && (() => panel.turnPage(pages));
  const action = {
    Escape: !(isTyping && event.target.value) && (() => panel.close()),
    "/": !isTyping && seek(byId("query")),
    f: !isTyping && seek(byId(`tab-${here.tab}`).querySelector(".tools input")),
    PageDown: turn(1),
    PageUp: turn(-1),
  }[event.key];
  if (!action) return here.tab === "search" && openTab.onKey(event);
  event.preventDefault();
  action();
}

if (byId("more")) {
  hang(byId("minor"), byId("more"));
  byId("minor").addEventListener("click", () => byId("minor").hidePopover());
}
// The tables are made ready while the first letters are typed.
byId("query").addEventListener("focus", () => page.tables.forEach(([id]) => setTimeout(() => rowsOf(id).texts())));
byId("query").addEventListener("input", (event) => goTyped(addressOf("search"), event.target.value));
document.addEventListener("keydown", onKey);
addEventListener("popstate", followAddress);
followAddress();
// The page can be typed in while its data still loads.
if (typedEarly) goTyped(addressOf("search"), typedEarly);

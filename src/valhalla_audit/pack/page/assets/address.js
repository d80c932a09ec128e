// All that the page shows follows from its address, `#tab?name=value&…`. A control only ever changes the address.

class Address {
  // `#chains/3` is short for `#chains?entry=3`.
  constructor(hash) {
    const [, tab, entry, query] = /^#?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s.exec(hash);
    this.tab = tab;
    this.parameters = new URLSearchParams(query);
    if (entry) this.parameters.set("entry", entry);
  }

  get(name) {
    return this.parameters.get(name);
  }

  all(name) {
    return this.parameters.getAll(name);
  }

  get query() {
    return this.get("q") ?? "";
  }

  // A change is a value, a list of them, or null for none.
  with(changes) {
    const next = new Address(String(this));
    for (const [name, given] of Object.entries(changes)) {
      next.parameters.delete(name);
      for (const value of [given ?? []].flat()) next.parameters.append(name, value);
    }
    return next;
  }

  toString() {
    const query = String(this.parameters).replace(/%(2F|3A|40|7E)/g, decodeURIComponent);
    return `#${this.tab}${query && "?"}${query}`;
  }
}

let here = new Address(location.hash);

// Where each tab was left. Its link leads back there, also after a reload.
const lastSeen = { ...history.state };

const addressOf = (tab, parameters = {}) => new Address(tab).with(parameters);

// With `inPassing`, the present view is not worth a step of Back: half a word, or a row on the way to another.
function go(address, inPassing = false) {
  if (String(address) === String(here)) return;
  history[inPassing ? "replaceState" : "pushState"](lastSeen, "", String(address));
  followAddress();
}

// One step of Back undoes all that was typed.
function goTyped(address, text) {
  go(address.with({ q: text || null }), address.tab === here.tab && here.query !== "" && text !== "");
}

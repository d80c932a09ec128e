// Elements are built here and nowhere else. Strings only ever become text nodes.

const ACTING = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

function visible(text) {
  return String(text).replace(ACTING, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// `children` may nest, and may hold false or "" for what is absent.
function fill(element, children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : visible(child))));
  return element;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const formatted = (number) => number.toLocaleString("en");

// A path or a name that wraps between its parts.
function breakable(path) {
  return path.split(/(?<=\/|::)/).map((piece) => [piece, html("wbr", {})]);
}

function choose(element) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  element?.classList.add("chosen");
}

// A test of lower-case text, which passes when it has every word of the query.
function matcher(query) {
  const words = query.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.includes(word));
}

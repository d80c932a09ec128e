// Elements are built here and nowhere else. Strings only ever become text nodes.

const ACTING = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const SCREEN_EDGE = 8;

function visible(text) {
  return String(text).replace(ACTING, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// `children` may nest, and may hold false or "" for what is absent.
function nodesOf(children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  return present.map((child) => (child instanceof Node ? child : visible(child)));
}

function fill(element, children) {
  element.replaceChildren(...nodesOf(children));
  return element;
}

// An attribute that is false or undefined is left out. `style` is an object, since the page's policy forbids its text.
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const formatted = new Intl.NumberFormat("en", { maximumFractionDigits: 6 }).format;
const counted = (number, noun) => `${formatted(number)} ${noun}${number === 1 ? "" : "s"}`;

// A path or a name that wraps between its parts.
function breakable(name) {
  const pieces = name
    .split(/(?<=\/|::|\.(?=\w{4}))/)
    .flatMap((piece) => (piece.length > 30 ? piece.split(/(?<=_)/) : piece));
  return pieces.map((piece) => [piece, html("wbr", {})]);
}

// What stands between two backticks is code.
function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? html("code", {}, piece) : piece));
}

// An input keeps its caret while what is typed comes back from the address.
function showValue(input, value) {
  if (input.value !== value) input.value = value;
}

let isPlacingFocus = false;

// Moves the focus without scrolling, and without choosing anything.
function focusQuietly(element) {
  isPlacingFocus = true;
  element.focus({ preventScroll: true });
  isPlacingFocus = false;
}

// Whether the focus came by a key, and not by a click, from the page itself or with the window's return.
function isTabbedTo(event) {
  return !isPlacingFocus && event.relatedTarget !== null && event.target.matches(":focus-visible");
}

// Makes a popover open under its button, and within the screen.
function hang(menu, button) {
  button.popoverTargetElement = menu;
  menu.addEventListener("beforetoggle", () => {
    const { left, bottom } = button.getBoundingClientRect();
    const width = parseFloat(getComputedStyle(menu).width);
    menu.style.left = `${Math.max(SCREEN_EDGE, Math.min(left, innerWidth - width - SCREEN_EDGE))}px`;
    menu.style.top = `${bottom + 4}px`;
    menu.style.maxHeight = `${innerHeight - bottom - 2 * SCREEN_EDGE}px`;
  });
}

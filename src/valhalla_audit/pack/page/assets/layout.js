// Lays a tree out from the top, in rows. The main branch runs straight down, with small ones beside it, stacked in
// columns as indented outlines to keep the drawing narrow. Other large branches come last.

const BOX_HEIGHT = 38;
const ROW_HEIGHT = 66;
const GAP = 22;
const STACK_INDENT = 30;
const STACK_ROWS = 12;

// Each box brings `width`, `children` and whether it `leads` to what matters most,
// and gets `x`, `y` and, in a stack, its `indent` from 1.
function layOut(root) {
  const shape = subtreeShape(root);
  for (const box of shape.boxes) box.y = box.row * ROW_HEIGHT;
  const left = Math.min(...shape.left);
  return { x: left, y: 0, width: Math.max(...shape.right) - left, height: shape.left.length * ROW_HEIGHT };
}

// A shape is some boxes, with their outline in each row, and the `axis` from which they hang.
function subtreeShape(box) {
  const sizes = new Map(box.children.map((child) => [child, outline(child, 1).length]));
  const main =
    box.children.find((child) => child.leads) ?? box.children.toSorted((a, b) => sizes.get(b) - sizes.get(a))[0];
  const hangs = (child) => sizes.size === 1 || sizes.get(child) > (child === main ? 1 : STACK_ROWS);
  const straight = main && hangs(main) ? [subtreeShape(main)] : [];
  const others = box.children.filter((child) => child !== main && hangs(child)).map(subtreeShape);
  const below = [...straight, ...stackShapes(box.children.filter((child) => !hangs(child))), ...others];
  const shape = sideBySide(below);
  const axis = straight[0]?.axis ?? (below.length ? below[0].axis + 4 * GAP : 0);
  for (const each of shape.boxes) each.row += 1;
  Object.assign(box, { x: axis - box.width / 2, row: 0 });
  return {
    boxes: [box, ...shape.boxes],
    left: [box.x, ...shape.left],
    right: [box.x + box.width, ...shape.right],
    axis,
  };
}

function outline(box, indent) {
  return [[box, indent], ...box.children.flatMap((child) => outline(child, indent + 1))];
}

function stackShapes(roots) {
  const outlines = roots.map((root) => outline(root, 1));
  const rows = Math.max(STACK_ROWS, Math.sqrt(4 * outlines.flat().length));
  const columns = [];
  for (const lines of outlines) {
    if (columns.length && columns.at(-1).length + lines.length <= rows) columns.at(-1).push(...lines);
    else columns.push(lines);
  }
  return columns.map((lines) => {
    const boxes = lines.map(([box, indent], row) => Object.assign(box, { x: indent * STACK_INDENT, row, indent }));
    return { boxes, left: boxes.map(() => 0), right: boxes.map((box) => box.x + box.width), axis: 0 };
  });
}

function sideBySide(shapes) {
  const all = { boxes: [], left: [], right: [] };
  for (const shape of shapes) {
    const overlaps = shape.left.slice(0, all.right.length).map((left, row) => all.right[row] + GAP - left);
    const shift = overlaps.length ? Math.max(...overlaps) : 0;
    shape.axis += shift;
    for (const box of shape.boxes) box.x += shift;
    shape.right.forEach((right, row) => {
      all.left[row] ??= shape.left[row] + shift;
      all.right[row] = right + shift;
    });
    all.boxes.push(...shape.boxes);
  }
  return all;
}

// The whole line from a box to a child, and the last stretch, which no sibling shares.
function route(parent, child) {
  const [bottom, middle] = [parent.y + BOX_HEIGHT, child.y + BOX_HEIGHT / 2];
  const bus = bottom + 11;
  const x = child.indent ? child.x - STACK_INDENT / 2 : child.x + child.width / 2;
  const start = parent.indent ? `M${x} ${bottom}` : `M${parent.x + parent.width / 2} ${bottom}V${bus}H${x}`;
  return child.indent
    ? { whole: `${start}V${middle}H${child.x}`, own: `M${x} ${child.y}V${middle}H${child.x}`, labelX: child.x }
    : { whole: `${start}V${child.y}`, own: `M${x} ${bus}V${child.y}`, labelX: x + 7 };
}

// A line between boxes that are not parent and child.
function detour(from, to) {
  const [x0, y0, x1, y1] = [
    from.x + from.width,
    from.y + BOX_HEIGHT / 2 - 4,
    to.x + to.width,
    to.y + BOX_HEIGHT / 2 + 4,
  ];
  const bend = Math.max(x0, x1) + 40 + Math.abs(y1 - y0) / 8;
  const path = `M${x0} ${y0}C${bend} ${y0} ${bend} ${y1} ${x1} ${y1}`;
  return { whole: path, own: path };
}

// The nearest box in a direction, such as [0, 1] for down. A step aside counts for much more than one ahead.
function neighbour(box, boxes, [dx, dy]) {
  const gap = (start, end, otherStart, otherEnd) => Math.max(0, otherStart - end, start - otherEnd);
  let [best, least] = [undefined, Infinity];
  for (const other of boxes) {
    const across = gap(box.x, box.x + box.width, other.x, other.x + other.width);
    const isAhead = dy ? (other.y - box.y) * dy > 0 : across > 0 && (other.x - box.x) * dx > 0;
    const [rise, drift] = [Math.abs(other.y - box.y), Math.abs(other.x + other.width / 2 - box.x - box.width / 2)];
    const distance = (dy ? rise + 4 * across : across + 8 * rise) + drift / 100;
    if (isAhead && distance < least) [best, least] = [other, distance];
  }
  return best;
}

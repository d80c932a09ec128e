// Lays a tree out from the top, in rows. Subtrees are packed side by side, and siblings that lead nowhere are stacked
// in columns, which keeps a drawing narrow. The largest branch runs straight down.

const BOX_HEIGHT = 38;
const ROW_HEIGHT = 66;
const GAP = 22;
const STACK_INDENT = 22;
const STACK_ROWS = 6;

// Each box brings `width` and `children`, and gets `x`, `y` and, in a stack, `stacked`.
function layOut(root) {
  const shape = subtreeShape(root);
  for (const box of shape.boxes) box.y = box.row * ROW_HEIGHT;
  const left = Math.min(...shape.left);
  return { x: left, y: 0, width: Math.max(...shape.right) - left, height: shape.left.length * ROW_HEIGHT };
}

// A shape is some boxes, with their outline in each row, and the `axis` from which they hang.
function subtreeShape(box) {
  const leaves = box.children.filter((child) => child.children.length === 0);
  const stacked = leaves.length > 1 ? leaves : [];
  const branches = box.children.filter((child) => !stacked.includes(child)).map(subtreeShape);
  const below = [...branches, ...stackShapes(stacked)];
  const shape = sideBySide(below);
  const largest = branches.toSorted((a, b) => b.boxes.length - a.boxes.length)[0];
  const axis = largest ? largest.axis : below.length ? (below[0].axis + below.at(-1).axis) / 2 + 2 * GAP : 0;
  for (const each of shape.boxes) each.row += 1;
  Object.assign(box, { x: axis - box.width / 2, row: 0 });
  return { boxes: [box, ...shape.boxes], left: [box.x, ...shape.left], right: [box.x + box.width, ...shape.right], axis };
}

function stackShapes(leaves) {
  const columns = Math.ceil(leaves.length / Math.max(STACK_ROWS, Math.sqrt(4 * leaves.length)));
  const rows = Math.ceil(leaves.length / columns);
  const shapes = [];
  for (let first = 0; first < leaves.length; first += rows) {
    const boxes = leaves.slice(first, first + rows);
    boxes.forEach((box, row) => Object.assign(box, { x: STACK_INDENT, row, stacked: true }));
    shapes.push({ boxes, left: boxes.map(() => 0), right: boxes.map((box) => box.x + box.width), axis: 0 });
  }
  return shapes;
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
  const bus = parent.y + BOX_HEIGHT + 11;
  const x = child.stacked ? child.x - STACK_INDENT : child.x + child.width / 2;
  const middle = child.y + BOX_HEIGHT / 2;
  const start = `M${parent.x + parent.width / 2} ${parent.y + BOX_HEIGHT}V${bus}H${x}`;
  return child.stacked
    ? { whole: `${start}V${middle}H${child.x}`, own: `M${x} ${middle}H${child.x}`, labelX: child.x }
    : { whole: `${start}V${child.y}`, own: `M${x} ${bus}V${child.y}`, labelX: x + 7 };
}

// A line between boxes that are not parent and child.
function detour(from, to) {
  const [x0, y0, x1, y1] = [from.x + from.width, from.y + BOX_HEIGHT / 2 - 4, to.x + to.width, to.y + BOX_HEIGHT / 2 + 4];
  const bend = Math.max(x0, x1) + 40 + Math.abs(y1 - y0) / 8;
  const path = `M${x0} ${y0}C${bend} ${y0} ${bend} ${y1} ${x1} ${y1}`;
  return { whole: path, own: path };
}

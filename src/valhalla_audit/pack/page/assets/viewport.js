// Zoom and pan of a drawing.

const MARGIN = 24;
const SMALLEST_SCALE = 0.03;
const READABLE_SCALE = 0.85;
const LARGEST_SCALE = 3;
const DRAG_START = 4;

class Viewport {
  x = 0;
  y = 0;
  scale = 1;

  constructor(canvas, scene) {
    Object.assign(this, { canvas, scene });
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => (this.grip = event));
    canvas.addEventListener("pointermove", (event) => this.onDrag(event));
  }

  get frame() {
    return this.canvas.getBoundingClientRect();
  }

  // A pinch on a touchpad arrives as a wheel with Ctrl held.
  onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 16 : 1;
    if (!event.ctrlKey && !event.metaKey) return this.pan(-event.deltaX * unit, -event.deltaY * unit);
    const turn = Math.max(-30, Math.min(30, event.deltaY * unit));
    this.zoom(Math.exp(-turn / 120), event.clientX - this.frame.x, event.clientY - this.frame.y);
  }

  // Once the pointer is captured, its release is no click on what lies under it.
  onDrag(event) {
    if (!event.buttons || event.pointerId !== this.grip?.pointerId) return void (this.grip = undefined);
    const [dx, dy] = [event.clientX - this.grip.clientX, event.clientY - this.grip.clientY];
    if (!this.canvas.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < DRAG_START) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.grip = event;
    this.pan(dx, dy);
  }

  pan(dx, dy) {
    this.moveTo(this.x + dx, this.y + dy, this.scale);
  }

  zoom(factor, x = this.frame.width / 2, y = this.frame.height / 2) {
    const scale = Math.max(SMALLEST_SCALE, Math.min(LARGEST_SCALE, this.scale * factor));
    this.moveTo(x - ((x - this.x) * scale) / this.scale, y - ((y - this.y) * scale) / this.scale, scale);
  }

  fit(area) {
    const { width, height } = this.frame;
    const room = Math.min((width - 2 * MARGIN) / area.width, (height - 2 * MARGIN) / area.height);
    const scale = Math.max(SMALLEST_SCALE, Math.min(1, room));
    this.moveTo(width / 2 - (area.x + area.width / 2) * scale, MARGIN, scale);
  }

  // The whole drawing if it can be read so, and else its top left, where the main branch is.
  open(area, root) {
    this.fit(area);
    if (this.scale >= READABLE_SCALE) return;
    const spare = this.frame.width - area.width * READABLE_SCALE;
    this.moveTo(Math.max(MARGIN, spare / 2) - area.x * READABLE_SCALE, MARGIN, READABLE_SCALE);
    this.reveal([root]);
  }

  // Brings all of some boxes into sight, by the least move. One box is also made large enough to read.
  reveal(boxes) {
    const { width, height } = this.frame;
    const [left, top] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
    const right = Math.max(...boxes.map((box) => box.x + box.width));
    const bottom = Math.max(...boxes.map((box) => box.y + BOX_HEIGHT));
    const shift = (start, end, room) => Math.max(0, MARGIN - start) + Math.min(0, room - MARGIN - end);
    const shifts = () => [
      shift(this.x + left * this.scale, this.x + right * this.scale, width),
      shift(this.y + top * this.scale, this.y + bottom * this.scale, height),
    ];
    if (shifts().every((each) => Math.abs(each) <= MARGIN - 2)) return;
    const fitting = Math.min((width - 2 * MARGIN) / (right - left), (height - 2 * MARGIN) / (bottom - top));
    const scale = Math.min(fitting, Math.max(this.scale, READABLE_SCALE));
    this.zoom(scale / this.scale, this.x + left * this.scale, this.y + top * this.scale);
    this.pan(...shifts());
  }

  moveTo(x, y, scale) {
    Object.assign(this, { x, y, scale });
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }
}

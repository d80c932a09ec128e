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
    this.reveal(root);
  }

  reveal(box) {
    const { width, height } = this.frame;
    const [x, y] = [this.x + box.x * this.scale, this.y + box.y * this.scale];
    if (x > 0 && y > 0 && x + box.width * this.scale < width && y + ROW_HEIGHT * this.scale < height) return;
    const scale = Math.max(this.scale, READABLE_SCALE);
    this.moveTo(width / 2 - (box.x + box.width / 2) * scale, height / 2 - box.y * scale, scale);
  }

  moveTo(x, y, scale) {
    Object.assign(this, { x, y, scale });
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }
}

// A camera that circles a target and stays level. Drag turns it, wheel or pinch zooms, two fingers or right-drag pan.

import { add, cross, dot, scaled, subtract } from "vectors";

const SLOPE = Math.tan((17.5 * Math.PI) / 180); // of the view's upper edge
const CLICK_PIXELS = 5;
const FILLED = 0.82; // of the view, which leaves room for the buttons
const STEEPEST = Math.PI / 2 - 0.001;
const KEY_TURNS = { ArrowLeft: [-30, 0], ArrowRight: [30, 0], ArrowUp: [0, -30], ArrowDown: [0, 30] };
const KEY_ZOOMS = { "+": 0.85, "=": 0.85, "-": 1 / 0.85 };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const apart = (a, b) => Math.hypot(...subtract(a, b));

export class Orbit {
  constructor(canvas, { onMove, onClick }) {
    Object.assign(this, { canvas, onMove });
    const pointers = new Map();
    let travelled = 0;

    canvas.addEventListener("pointerdown", (event) => {
      travelled = pointers.size || event.button ? Infinity : 0;
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      const before = pointers.get(event.pointerId);
      if (!before) return;
      const now = [event.clientX, event.clientY];
      const step = subtract(now, before);
      const other = [...pointers.values()].find((pointer) => pointer !== before);
      pointers.set(event.pointerId, now);
      travelled += apart(now, before);
      if (other) {
        this.zoom((apart(before, other) + 1) / (apart(now, other) + 1));
        this.pan(...scaled(step, 0.5));
      } else if (event.buttons > 1) this.pan(...step);
      else this.turn(...step);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (pointers.delete(event.pointerId) && travelled < CLICK_PIXELS) onClick(event);
    });
    canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(clamp(event.deltaY, -100, 100) / 700));
    });
    canvas.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key in KEY_TURNS) this.turn(...KEY_TURNS[event.key]);
      else if (event.key in KEY_ZOOMS) this.zoom(KEY_ZOOMS[event.key]);
      else return;
      event.preventDefault();
    });
  }

  // Look from a direction, from just far enough away to see all the points.
  frame(points, azimuth, elevation) {
    Object.assign(this, { azimuth, elevation: Math.min(elevation, STEEPEST) });
    const { axes } = this;
    const seen = points.map((point) => axes.map((axis) => dot(axis, point)));
    const most = (measure) => seen.reduce((best, point) => Math.max(best, measure(point)), -Infinity);
    // Along each axis of the image, the two sides of the view close in until they touch the points.
    const [across, upward] = this.slopes.map((whole, axis) => {
      const slope = FILLED * whole;
      const [high, low] = [1, -1].map((sign) => most((point) => sign * point[axis] + slope * point[2]));
      return { middle: (high - low) / 2, back: (high + low) / (2 * slope) };
    });
    const depth = (most((point) => point[2]) - most((point) => -point[2])) / 2;
    this.target = this.inWorld(across.middle, upward.middle, depth);
    this.distance = this.framed = Math.max(across.back - depth, upward.back - depth, 1);
    this.onMove();
  }

  // The camera's right, up and back.
  get axes() {
    const { azimuth, elevation } = this;
    const right = [Math.cos(azimuth), 0, -Math.sin(azimuth)];
    const back = [Math.sin(azimuth) * Math.cos(elevation), Math.sin(elevation), Math.cos(azimuth) * Math.cos(elevation)];
    return [right, cross(back, right), back];
  }

  get slopes() {
    return [SLOPE * (this.canvas.clientWidth / this.canvas.clientHeight || 1), SLOPE];
  }

  get eye() {
    return add(this.target, this.axes[2], this.distance);
  }

  // It follows the distance, so that planes a millimetre apart do not flicker.
  get near() {
    return this.distance / 20;
  }

  get clipFromWorld() {
    const { eye, near, slopes } = this;
    const far = this.distance + 3 * this.framed;
    const [x, y, z] = this.axes.map((axis) => [...axis, -dot(axis, eye)]);
    const depth = add(scaled(z, (far + near) / (near - far)), [0, 0, 0, 1], (2 * far * near) / (near - far));
    return [scaled(x, 1 / slopes[0]), scaled(y, 1 / slopes[1]), depth, scaled(z, -1)];
  }

  inWorld(...lengths) {
    return this.axes.reduce((sum, axis, index) => add(sum, axis, lengths[index]), [0, 0, 0]);
  }

  // From the eye to the point at depth 1 behind a place on the screen.
  ray({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const [across, upward] = this.slopes;
    return this.inWorld(across * ((2 * (clientX - left)) / width - 1), upward * (1 - (2 * (clientY - top)) / height), -1);
  }

  turn(right, down) {
    this.azimuth -= right / 160;
    this.elevation = clamp(this.elevation + down / 160, -STEEPEST, STEEPEST);
    this.onMove();
  }

  pan(right, down) {
    this.target = add(this.target, this.inWorld(-right, down, 0), (2 * this.distance * SLOPE) / this.canvas.clientHeight);
    this.onMove();
  }

  zoom(factor) {
    this.distance = clamp(this.distance * factor, 0.3, 5 * this.framed);
    this.onMove();
  }
}

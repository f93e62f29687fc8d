// A camera that circles a target and stays level. Drag turns it, wheel or pinch zooms, two fingers or right-drag pan.

const CLICK_PIXELS = 5;
const FILLED = 0.82; // of the view, which leaves room for the buttons
const STEEPEST = Math.PI / 2 - 0.001;
const KEY_TURNS = { ArrowLeft: [-30, 0], ArrowRight: [30, 0], ArrowUp: [0, -30], ArrowDown: [0, 30] };
const KEY_ZOOMS = { "+": 0.85, "=": 0.85, "-": 1 / 0.85 };

export class Orbit {
  constructor(camera, canvas, { onMove, onClick }) {
    Object.assign(this, { camera, canvas, onMove, target: new THREE.Vector3() });
    const pointers = new Map();
    let travelled = 0;

    canvas.addEventListener("pointerdown", (event) => {
      travelled = pointers.size || event.button ? Infinity : 0;
      pointers.set(event.pointerId, new THREE.Vector2(event.clientX, event.clientY));
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      const before = pointers.get(event.pointerId);
      if (!before) return;
      const now = new THREE.Vector2(event.clientX, event.clientY);
      const step = now.clone().sub(before);
      const other = [...pointers.values()].find((pointer) => pointer !== before);
      pointers.set(event.pointerId, now);
      travelled += step.length();
      if (other) {
        this.zoom((before.distanceTo(other) + 1) / (now.distanceTo(other) + 1));
        this.pan(step.x / 2, step.y / 2);
      } else if (event.buttons > 1) this.pan(step.x, step.y);
      else this.turn(step.x, step.y);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (pointers.delete(event.pointerId) && travelled < CLICK_PIXELS) onClick(event);
    });
    canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(THREE.MathUtils.clamp(event.deltaY, -100, 100) / 700));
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
    const turn = new THREE.Quaternion().setFromEuler(new THREE.Euler(-this.elevation, azimuth, 0, "YXZ"));
    const seen = points.map((point) => point.clone().applyQuaternion(turn.clone().invert()));
    const most = (measure) => seen.reduce((best, point) => Math.max(best, measure(point)), -Infinity);
    // Along each axis of the image, the two sides of the view close in until they touch the points.
    const [across, upward] = Object.entries({ x: this.camera.aspect, y: 1 }).map(([axis, stretch]) => {
      const slope = FILLED * stretch * this.slope;
      const [high, low] = [1, -1].map((sign) => most((point) => sign * point[axis] + slope * point.z));
      return { middle: (high - low) / 2, back: (high + low) / (2 * slope) };
    });
    const depth = (most((point) => point.z) - most((point) => -point.z)) / 2;
    this.target.set(across.middle, upward.middle, depth).applyQuaternion(turn);
    this.distance = this.framed = Math.max(across.back - depth, upward.back - depth, 1);
    this.place();
  }

  get slope() {
    return Math.tan(THREE.MathUtils.degToRad(this.camera.fov / 2));
  }

  turn(right, down) {
    this.azimuth -= right / 160;
    this.elevation = THREE.MathUtils.clamp(this.elevation + down / 160, -STEEPEST, STEEPEST);
    this.place();
  }

  pan(right, down) {
    const metresPerPixel = (2 * this.distance * this.slope) / this.canvas.clientHeight;
    this.target.add(new THREE.Vector3(-right, down, 0).multiplyScalar(metresPerPixel).applyQuaternion(this.camera.quaternion));
    this.place();
  }

  zoom(factor) {
    this.distance = THREE.MathUtils.clamp(this.distance * factor, 0.3, 5 * this.framed);
    this.place();
  }

  place() {
    this.camera.position.setFromSphericalCoords(this.distance, Math.PI / 2 - this.elevation, this.azimuth).add(this.target);
    this.camera.lookAt(this.target);
    // The near limit follows the distance, so that planes a millimetre apart do not flicker.
    Object.assign(this.camera, { near: this.distance / 20, far: this.distance + 3 * this.framed });
    this.camera.updateProjectionMatrix();
    this.camera.updateMatrixWorld();
    this.onMove();
  }
}

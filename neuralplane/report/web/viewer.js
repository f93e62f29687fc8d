// The 3D view and its buttons. It draws only when something has changed.

import { data, metres } from "data";
import { byId, html, swatch } from "dom";
import { Orbit } from "orbit";
import { Painter } from "painter";
import { KIND_COLOURS, cameraPath, footprint, frustum, highlight, holds, planeShapes, ruler } from "shapes";
import { add, dot, heightOver, scaled, triples } from "vectors";

const HINT = "Drag to turn · scroll or pinch to zoom · right-drag to move · click a plane";
const NEXT_HINT = "Shift-click a parallel plane, or pick it from the list, to measure the distance";
const FIRST_ELEVATION = 0.62;
const DIMMED = 0.6; // the brightness of the other planes while one is chosen

// Of the room's four corners, the one from which most of its upright area shows.
function openAzimuth() {
  const facing = (azimuth, [x, , z]) => Math.max(0, x * Math.sin(azimuth) + z * Math.cos(azimuth));
  const shown = (azimuth) => data.planes.reduce((sum, plane) => sum + plane.area * facing(azimuth, plane.normal), 0);
  return [0, 1, 2, 3].map((turns) => 0.6 + (turns * Math.PI) / 2).sort((a, b) => shown(b) - shown(a))[0];
}

// A viewer, or null after saying on the page why there is none.
export function openViewer(onPick) {
  const canvas = html("canvas", { tabindex: 0, "aria-label": "3D view. Arrow keys turn it; plus and minus zoom." });
  const context = canvas.getContext("webgl2", { antialias: true, alpha: true });
  if (context) return new Viewer(canvas, context, onPick);
  const cause = "The 3D view needs WebGL 2. Turn on this browser's graphics acceleration, or try another browser.";
  byId("view").append(html("p", { class: "missing" }, `${cause} The list of planes and all else on this page still work.`));
  return null;
}

class Viewer {
  constructor(canvas, context, onPick) {
    this.canvas = canvas;
    this.painter = new Painter(context);
    this.shapes = new Map(data.planes.map((plane) => [plane, planeShapes(plane)]));
    this.loaded = Promise.all([...this.shapes.values()].map(({ face }) => new Promise((done) => (face.image.onload = done))));
    this.path = cameraPath(data.path, data.strip);
    this.footprint = footprint(data.footprint);
    this.marks = [];
    this.orbit = new Orbit(canvas, {
      onMove: () => this.redraw(),
      onClick: (event) => onPick(this.planeAt(event), event.shiftKey),
    });

    byId("view").append(canvas);
    byId("tools").hidden = byId("legend").hidden = false;
    byId("tools").addEventListener("change", () => this.applyTools());
    byId("reset").addEventListener("click", () => this.frame(openAzimuth(), FIRST_ELEVATION));
    byId("from-above").addEventListener("click", () => this.frame(0, Math.PI / 2));
    canvas.addEventListener("webglcontextlost", (event) => event.preventDefault()); // or it is never restored
    canvas.addEventListener("webglcontextrestored", () => {
      this.painter = new Painter(context);
      this.redraw();
    });
    this.frame(openAzimuth(), FIRST_ELEVATION);
    this.applyTools();
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  frame(azimuth, elevation) {
    const values = [data.planes.map((plane) => plane.points), data.footprint, data.strip.map((frame) => frame.frustum)];
    this.orbit.frame(triples(values.flat(2)), azimuth, elevation);
  }

  applyTools() {
    this.colours = document.querySelector("[name=colours]:checked").value;
    const kinds = Object.entries(KIND_COLOURS).map(([kind, colour]) => html("span", {}, swatch(colour), kind));
    byId("legend").replaceChildren(...(this.colours === "kind" ? kinds : [this.plane ? NEXT_HINT : HINT]));
    this.redraw();
  }

  planeAt(event) {
    const [{ eye, near }, ray] = [this.orbit, this.orbit.ray(event)];
    const shown = data.planes.filter((plane) => !this.isCut(plane));
    const hits = shown.map((plane) => ({ plane, depth: -heightOver(plane, eye) / dot(plane.normal, ray) }));
    const inside = hits.filter(({ plane, depth }) => depth > near && holds(plane, add(eye, ray, depth)));
    return inside.sort((a, b) => a.depth - b.depth)[0]?.plane;
  }

  // Planes face the side that was filmed, so leaving out their backs takes away the near walls and the ceiling.
  isCut(plane) {
    return byId("cutaway").checked && heightOver(plane, this.orbit.eye) < 0;
  }

  // Mark a plane with the camera that saw it, and its gap to another. Both may be absent.
  mark(plane, gap) {
    Object.assign(this, { plane, gap, marks: [] });
    if (data.photos[plane?.photo]) this.marks.push(frustum(data.photos[plane.photo].frustum));
    if (plane) this.marks.push(...highlight(this.shapes.get(plane)));
    if (gap) this.marks.push(...highlight(this.shapes.get(gap.other)), ...ruler(gap.from, gap.to));
    this.applyTools();
  }

  async redraw() {
    this.canvas.setAttribute("aria-busy", true);
    await this.loaded;
    this.request ??= requestAnimationFrame(() => {
      const { canvas } = this;
      const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.floor(side * Math.min(devicePixelRatio, 2)));
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
      this.request = null;
      this.placeLabel();
      this.painter.paint(this.strokes(), this.orbit.clipFromWorld);
      canvas.setAttribute("aria-busy", false);
    });
  }

  strokes() {
    const [faces, outlines, textured] = [[], [], this.colours === "photo"];
    for (const [plane, { face, outline, colours }] of this.shapes) {
      const dimmed = this.plane && plane !== this.plane && plane !== this.gap?.other;
      // A plane that is cut away leaves a faint outline, so that the room keeps its shape.
      if (this.isCut(plane)) {
        outlines.push({ shape: outline, colour: [1, 1, 1], opacity: 0.13 });
      } else {
        faces.push({ shape: face, colour: scaled(colours[this.colours], dimmed ? DIMMED : 1), textured });
        outlines.push({ shape: outline, colour: [0, 0, 0], opacity: textured ? 0.15 : 0.4 });
      }
    }
    return [this.footprint, ...faces, ...(byId("path").checked ? this.path : []), ...outlines, ...this.marks];
  }

  placeLabel() {
    const label = byId("ruler");
    const middle = this.gap && scaled(add(this.gap.from, this.gap.to), 0.5);
    const [x, y, z, w] = middle ? this.orbit.clipFromWorld.map((row) => dot(row, middle) + row[3]) : [];
    label.hidden = !middle || Math.abs(z) > w;
    if (label.hidden) return;
    label.textContent = metres(this.gap.metres);
    Object.assign(label.style, { left: `${50 + (50 * x) / w}%`, top: `${50 - (50 * y) / w}%` });
  }
}

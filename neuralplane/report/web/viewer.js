// The 3D view and its buttons. It draws only when something has changed.

import { data, metres } from "data";
import { byId, html, swatch } from "dom";
import { Orbit } from "orbit";
import { KIND_COLOURS, cameraPath, footprint, frustum, highlight, outline, planeMesh, ruler, vector, vectors } from "shapes";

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
  if (context && window.THREE) return new Viewer(canvas, context, onPick);
  const cause = window.THREE
    ? "The 3D view needs WebGL 2. Turn on this browser's graphics acceleration, or try another browser."
    : "The 3D view is missing, because three.js was not found in the installed trimesh. Upgrade both it and neuralplane.";
  byId("view").append(html("p", { class: "missing" }, `${cause} The list of planes and all else on this page still work.`));
  return null;
}

class Viewer {
  constructor(canvas, context, onPick) {
    this.canvas = canvas;
    this.renderer = new THREE.WebGLRenderer({ canvas, context, alpha: true });
    this.camera = new THREE.PerspectiveCamera(35);
    this.texturesToLoad = data.planes.length;
    const loaded = () => {
      this.texturesToLoad -= 1;
      this.redraw();
    };
    this.meshes = data.planes.map((plane) => planeMesh(plane, loaded));
    this.outlines = data.planes.map((plane) => outline(plane, {}));
    this.path = cameraPath(data.path, data.strip);
    this.marks = new THREE.Group();
    this.scene = new THREE.Scene().add(this.path, this.marks, ...this.meshes, ...this.outlines);
    for (const points of data.footprints) this.scene.add(footprint(points));
    this.orbit = new Orbit(this.camera, canvas, {
      onMove: () => this.redraw(),
      onClick: (event) => onPick(this.planeAt(event), event.shiftKey),
    });

    byId("view").append(canvas);
    byId("tools").hidden = byId("legend").hidden = false;
    byId("tools").addEventListener("change", () => this.applyTools());
    byId("reset").addEventListener("click", () => this.frame(openAzimuth(), FIRST_ELEVATION));
    byId("from-above").addEventListener("click", () => this.frame(0, Math.PI / 2));
    canvas.addEventListener("webglcontextrestored", () => this.redraw());
    this.resize();
    this.frame(openAzimuth(), FIRST_ELEVATION);
    this.applyTools();
    new ResizeObserver(() => this.resize()).observe(canvas);
  }

  frame(azimuth, elevation) {
    const values = [data.planes.map((plane) => plane.points), data.footprints, data.strip.map((frame) => frame.frustum)];
    this.orbit.frame(vectors(values.flat(2)), azimuth, elevation);
  }

  resize() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.renderer.setPixelRatio(Math.min(devicePixelRatio, 2));
    this.renderer.setSize(width, height, false);
    this.camera.aspect = width / height || 1;
    this.camera.updateProjectionMatrix();
    this.redraw();
  }

  applyTools() {
    this.colours = document.querySelector("[name=colours]:checked").value;
    this.path.visible = byId("path").checked;
    for (const mesh of this.meshes) {
      const { plane, looks } = mesh.userData;
      mesh.material.setValues(looks[this.colours]);
      if (this.plane && plane !== this.plane && plane !== this.gap?.other) mesh.material.color.multiplyScalar(DIMMED);
      // Planes face the side that was filmed, so leaving out their backs takes away the near walls and the ceiling.
      mesh.material.side = byId("cutaway").checked ? THREE.FrontSide : THREE.DoubleSide;
      mesh.material.needsUpdate = true;
    }
    const kinds = Object.entries(KIND_COLOURS).map(([kind, colour]) => html("span", {}, swatch(colour), kind));
    byId("legend").replaceChildren(...(this.colours === "kind" ? kinds : [this.plane ? NEXT_HINT : HINT]));
    this.redraw();
  }

  planeAt({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const caster = Object.assign(new THREE.Raycaster(), { near: this.camera.near });
    caster.setFromCamera({ x: (2 * (clientX - left)) / width - 1, y: 1 - (2 * (clientY - top)) / height }, this.camera);
    return caster.intersectObjects(this.meshes, false)[0]?.object.userData.plane;
  }

  // Mark a plane with the camera that saw it, and its gap to another. Both may be absent.
  mark(plane, gap) {
    this.marks.traverse((object) => object.geometry?.dispose());
    this.marks.clear();
    Object.assign(this, { plane, gap });
    if (plane) this.marks.add(highlight(plane));
    if (data.photos[plane?.photo]) this.marks.add(frustum(data.photos[plane.photo].frustum));
    if (gap) this.marks.add(highlight(gap.other), ruler(vector(gap.from), vector(gap.to)));
    this.applyTools();
  }

  redraw() {
    this.canvas.setAttribute("aria-busy", true);
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      if (this.texturesToLoad) return;
      this.styleOutlines();
      this.placeLabel();
      this.renderer.render(this.scene, this.camera);
      this.canvas.setAttribute("aria-busy", false);
    });
  }

  // A plane that is cut away leaves a faint outline, so that the room keeps its shape.
  styleOutlines() {
    data.planes.forEach((plane, index) => {
      const behind = this.camera.position.clone().sub(vector(plane.centre)).dot(vector(plane.normal)) < 0;
      const cut = behind && byId("cutaway").checked;
      const { material } = this.outlines[index];
      material.color.set(cut ? "white" : "black");
      material.opacity = cut ? 0.13 : this.colours === "photo" ? 0.15 : 0.4;
    });
  }

  placeLabel() {
    const label = byId("ruler");
    const middle = this.gap && vector(this.gap.from).lerp(vector(this.gap.to), 0.5).project(this.camera);
    label.hidden = !middle || Math.abs(middle.z) > 1;
    if (label.hidden) return;
    label.textContent = metres(this.gap.metres);
    Object.assign(label.style, { left: `${50 + 50 * middle.x}%`, top: `${50 - 50 * middle.y}%` });
  }
}

// The three.js objects that stand for planes, cameras and measurements.

export const KIND_COLOURS = {
  floor: "#c9a36b",
  ceiling: "#b9c4d4",
  wall: "#6f9fd8",
  horizontal: "#6cc08b",
  vertical: "#ee8468",
  sloped: "#b68ad9",
};
const MARKER = "#ffd23f";
const FOOTPRINT = "#343e4f";
const PATH = "#35d0ff";

export const vector = (values, start = 0) => new THREE.Vector3().fromArray(values, start);

export const vectors = (values) => Array.from({ length: values.length / 3 }, (_, index) => vector(values, 3 * index));

function geometry(positions) {
  return new THREE.BufferGeometry().setAttribute("position", new THREE.Float32BufferAttribute(positions, 3));
}

export function planeMesh(plane, onTexture) {
  const shape = geometry(plane.points).setIndex(plane.triangles);
  shape.setAttribute("uv", new THREE.Float32BufferAttribute(plane.uv, 2));
  const map = Object.assign(new THREE.TextureLoader().load(plane.texture, onTexture), { anisotropy: 8 });
  const light = 0.82 + 0.18 * vector(plane.normal).dot(new THREE.Vector3(0.35, 0.8, 0.5));
  const looks = {
    photo: { map, color: "white" },
    plane: { map: null, color: plane.colour },
    kind: { map: null, color: new THREE.Color(KIND_COLOURS[plane.kind]).multiplyScalar(light) },
  };
  // Pushed back a little, so that outlines are drawn over their own plane.
  const material = new THREE.MeshBasicMaterial({ polygonOffset: true, polygonOffsetFactor: 1, polygonOffsetUnits: 1 });
  return Object.assign(new THREE.Mesh(shape, material), { userData: { plane, looks } });
}

export function outline(plane, look) {
  const pairs = plane.rings.flatMap(([start, end]) =>
    Array.from({ length: end - start }, (_, step) => [start + step, start + ((step + 1) % (end - start))]).flat(),
  );
  const material = new THREE.LineBasicMaterial({ transparent: true, ...look });
  return new THREE.LineSegments(geometry(plane.points).setIndex(pairs), material);
}

// A plain shadow of the floor plan, behind everything else, that holds the seen pieces of the floor together.
export function footprint(points) {
  const triangles = THREE.ShapeUtils.triangulateShape(vectors(points).map(({ x, z }) => new THREE.Vector2(x, z)), []);
  const material = new THREE.MeshBasicMaterial({ color: FOOTPRINT, side: THREE.DoubleSide, depthWrite: false });
  return Object.assign(new THREE.Mesh(geometry(points).setIndex(triangles.flat()), material), { renderOrder: -1 });
}

// A tint and an outline that show through whatever is in front.
export function highlight(plane) {
  const look = { color: MARKER, transparent: true, depthTest: false };
  const tint = new THREE.MeshBasicMaterial({ ...look, opacity: 0.2, side: THREE.DoubleSide });
  return new THREE.Group().add(new THREE.Mesh(geometry(plane.points).setIndex(plane.triangles), tint), outline(plane, look));
}

export function ruler(from, to) {
  const material = new THREE.MeshBasicMaterial({ color: MARKER, transparent: true, depthTest: false });
  const rod = new THREE.Mesh(new THREE.TubeGeometry(new THREE.LineCurve3(from, to), 1, 0.01), material);
  const ends = [from, to].map((end) => new THREE.Mesh(new THREE.SphereGeometry(0.035).translate(...end.toArray()), material));
  return new THREE.Group().add(rod, ...ends);
}

// `points` are the camera's centre and then the four corners of its image.
export function frustum(points, color = MARKER) {
  const pairs = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1];
  return new THREE.LineSegments(geometry(points).setIndex(pairs), new THREE.LineBasicMaterial({ color }));
}

export function cameraPath(points, frames) {
  const line = new THREE.Line(geometry(points), new THREE.LineBasicMaterial({ color: PATH }));
  return new THREE.Group().add(line, ...frames.map((frame) => frustum(frame.frustum, PATH)));
}

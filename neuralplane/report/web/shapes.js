// The shapes and strokes that stand for planes, cameras and measurements.

import { add, cross, dot, scaled, subtract, triples, unit } from "vectors";

export const KIND_COLOURS = {
  floor: "#c9a36b",
  ceiling: "#b9c4d4",
  wall: "#6f9fd8",
  horizontal: "#6cc08b",
  vertical: "#ee8468",
  sloped: "#b68ad9",
};
const rgb = (hex) => [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16) / 255);
const [MARKER, FOOTPRINT, PATH] = ["#ffd23f", "#343e4f", "#35d0ff"].map(rgb);
const CUBE = [0, 1, 3, 0, 3, 2, 4, 5, 7, 4, 7, 6, 0, 1, 5, 0, 5, 4, 2, 3, 7, 2, 7, 6, 0, 2, 6, 0, 6, 4, 1, 3, 7, 1, 7, 5];

const range = (length) => Array.from({ length }, (_, index) => index);

export function planeShapes(plane) {
  const { points, uv, triangles: indices } = plane;
  const pairs = plane.rings.flatMap(([start, end]) => range(end - start).flatMap((i) => [start + i, start + ((i + 1) % (end - start))]));
  const light = 0.82 + 0.18 * dot(plane.normal, [0.35, 0.8, 0.5]);
  return {
    face: { points, indices, uv, image: Object.assign(new Image(), { src: plane.texture }) },
    outline: { points, indices: pairs, lines: true },
    colours: { photo: [1, 1, 1], plane: rgb(plane.colour), kind: scaled(rgb(KIND_COLOURS[plane.kind]), light) },
  };
}

// Whether a point of the plane lies in one of its triangles.
export function holds(plane, point) {
  const corners = triples(plane.points);
  const leftOf = (a, b) => dot(cross(subtract(corners[b], corners[a]), subtract(point, corners[a])), plane.normal) > 0;
  return triples(plane.triangles).some(([a, b, c]) => leftOf(a, b) && leftOf(b, c) && leftOf(c, a));
}

// A plain shadow of the floor plan, behind everything else, that holds the seen pieces of the floor together.
export const footprint = (points) => ({ shape: { points, indices: range(points.length / 3) }, colour: FOOTPRINT, depth: false });

// A tint and an outline that show through whatever is in front.
export const highlight = ({ face, outline }) => [
  { shape: face, colour: MARKER, opacity: 0.2, depth: false },
  { shape: outline, colour: MARKER, depth: false },
];

export function ruler(from, to) {
  const along = unit(subtract(to, from));
  const across = unit(cross(along, Math.abs(along[1]) < 0.9 ? [0, 1, 0] : [1, 0, 0]));
  const bar = (start, end, radius) => {
    const corner = (index) => {
      const [x, y, z] = [1, 2, 4].map((bit) => (index & bit ? radius : -radius));
      return add(add(add(z > 0 ? end : start, along, z), across, x), cross(along, across), y);
    };
    return { shape: { points: range(8).flatMap(corner), indices: CUBE }, colour: MARKER, depth: false };
  };
  return [bar(from, to, 0.009), bar(from, from, 0.028), bar(to, to, 0.028)];
}

// `points` are the camera's centre and then the four corners of its image.
export function frustum(points, colour = MARKER) {
  return { shape: { points, indices: [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1], lines: true }, colour };
}

export function cameraPath(points, frames) {
  const shape = { points, indices: range(points.length / 3 - 1).flatMap((i) => [i, i + 1]), lines: true };
  return [{ shape, colour: PATH }, ...frames.map((frame) => frustum(frame.frustum, PATH))];
}

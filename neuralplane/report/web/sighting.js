// A plane's outline over a frame that saw it.

import { html, quiet, svg } from "dom";

const NEAREST_METRES = 0.05;

// The part of a ring of points (u·z, v·z, z) that is in front of the camera.
function inFront(ring) {
  return ring.flatMap((point, index) => {
    const next = ring[(index + 1) % ring.length];
    const share = (NEAREST_METRES - point[2]) / (next[2] - point[2]);
    const crossing = share > 0 && share < 1 ? [point.map((value, axis) => value + share * (next[axis] - value))] : [];
    return point[2] >= NEAREST_METRES ? [point, ...crossing] : crossing;
  });
}

export function sighting(plane, { name, image, size: [width, height], projection }) {
  const project = (index) => {
    const [x, y, z] = plane.points.slice(3 * index, 3 * index + 3);
    return projection.map((row) => row[0] * x + row[1] * y + row[2] * z + row[3]);
  };
  const rings = plane.rings.map(([start, end]) => inFront(Array.from({ length: end - start }, (_, i) => project(start + i))));
  const d = rings.filter((ring) => ring.length).map((ring) => `M${ring.map(([u, v, z]) => [u / z + 0.5, v / z + 0.5])}Z`);
  // The inner element crops the outline to the image, which may be narrower than the outer one.
  const picture = svg("svg", { width, height }, svg("image", { href: image, width, height }), svg("path", { d: d.join("") }));
  const label = { role: "img", "aria-label": `Plane ${plane.id} in frame ${name}` };
  return html("figure", {}, svg("svg", { viewBox: `0 0 ${width} ${height}`, ...label }, picture), quiet(name, "figcaption"));
}

// Distances between parallel planes.

import { data } from "data";
import { add, dot, heightOver } from "vectors";

export const PARALLEL_DEGREES = 5;

export const degreesBetween = (a, b) => (Math.acos(Math.min(1, Math.abs(dot(a.normal, b.normal)))) * 180) / Math.PI;

// Planes are never exactly parallel, so the gap runs from the middle of the smaller straight to the larger.
// `export --distance` measures the same way.
function gapBetween(plane, other) {
  const [large, small] = plane.area >= other.area ? [plane, other] : [other, plane];
  const height = heightOver(large, small.centre);
  const to = add(small.centre, large.normal, -height);
  const facing = height > 0 && dot(plane.normal, other.normal) < 0;
  return { plane, other, from: small.centre, to, metres: Math.abs(height), facing };
}

// To every parallel plane, largest first.
export function gapsFrom(plane) {
  const parallel = data.planes.filter((other) => other !== plane && degreesBetween(plane, other) <= PARALLEL_DEGREES);
  return parallel.map((other) => gapBetween(plane, other));
}

// From each floor and wall to the largest ceiling or wall that faces it. No plane is used twice.
export function mainGaps() {
  const opposite = { floor: "ceiling", wall: "wall" };
  const used = new Set();
  return data.planes.flatMap((plane) => {
    if (used.has(plane) || !(plane.kind in opposite)) return [];
    const gap = gapsFrom(plane).find(({ facing, other }) => facing && other.kind === opposite[plane.kind] && !used.has(other));
    if (!gap) return [];
    used.add(plane).add(gap.other);
    return [gap];
  });
}

// The panel beside the 3D view: the list of planes, or the facts of one. `select(plane, other)` changes what it shows.

import { data, metres, planeById, squareMetres } from "data";
import { byId, html, quiet, swatch } from "dom";
import { PARALLEL_DEGREES, degreesBetween, gapsFrom, mainGaps } from "gaps";
import { sighting } from "sighting";

const MAIN_GAPS = 4;

const nameOf = (plane) => `${plane.kind[0].toUpperCase()}${plane.kind.slice(1)} ${plane.id}`;
const label = (plane) => [swatch(plane.colour), nameOf(plane)];

const row = (left, value, onclick, attributes = {}) =>
  html("button", { class: "row", onclick, ...attributes }, left, html("span", { class: "value" }, value));

const group = (id, heading, rows) => (rows.length ? [html("div", { id }, html("h3", {}, heading), rows)] : []);

function overview(select) {
  const gapRow = ({ plane, other, metres: length }) =>
    row(`${nameOf(plane)} to ${nameOf(other).toLowerCase()}`, metres(length), () => select(plane, other));
  const planeRow = (plane) => row(label(plane), squareMetres(plane.area), () => select(plane));
  return [
    html("h2", {}, "Planes"),
    quiet(data.planes.length ? "Click one for its size, its distances and a frame that saw it." : "None was found."),
    ...group("distances", "Main distances", mainGaps().slice(0, MAIN_GAPS).map(gapRow)),
    ...group("planes", "Largest first", data.planes.map(planeRow)),
  ];
}

function facts(plane) {
  const entries = {
    Size: metres(...plane.size),
    Area: squareMetres(plane.area),
    Confidence: plane.confidence?.toFixed(2) ?? "unknown",
    "Seen in": `${plane.seen} keyframe${plane.seen === 1 ? "" : "s"}`,
    Equation: plane.equation,
  };
  return html("dl", {}, Object.entries(entries).flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function details(plane, other, select) {
  const gaps = gapsFrom(plane);
  const gapRow = (gap) => {
    const tilt = degreesBetween(plane, gap.other);
    const remarks = [gap.facing && "facing", tilt >= 0.5 && `${tilt.toFixed(1)}° off`].filter(Boolean);
    const left = [...label(gap.other), quiet(remarks.join(", "), "span")];
    const chosen = gap.other === other;
    return row(left, metres(gap.metres), () => select(plane, chosen ? null : gap.other), { "aria-pressed": chosen });
  };
  const neighbourRow = ([id, length]) => row(label(planeById.get(id)), metres(length), () => select(planeById.get(id)));
  const askew = other && !gaps.some((gap) => gap.other === other);
  const warning = () =>
    `${nameOf(other)} is at ${degreesBetween(plane, other).toFixed(0)}° to this plane. ` +
    `Only planes within ${PARALLEL_DEGREES}° of parallel have a distance.`;
  const photo = data.photos[plane.photo];
  return [
    html("div", { class: "heading" }, html("h2", {}, label(plane)), html("button", { onclick: () => select() }, "All planes")),
    facts(plane),
    ...(askew ? [html("p", { class: "notice" }, warning())] : []),
    ...group("sighting", "A frame that saw it", photo ? [sighting(plane, photo)] : []),
    ...group("parallel", "Distance to parallel planes", gaps.map(gapRow)),
    ...group("neighbours", "Edge shared with", plane.neighbours.filter(([id]) => planeById.has(id)).map(neighbourRow)),
  ];
}

let shown;

export function showInspector(plane, other, select) {
  const panel = byId("inspector");
  const [scrolled, focused] = [panel.scrollTop, panel.contains(document.activeElement)];
  panel.replaceChildren(...(plane ? details(plane, other, select) : overview(select)));
  panel.scrollTop = plane === shown ? scrolled : 0;
  shown = plane;
  // The button that was pressed is gone, and the keyboard would lose its place.
  if (focused) (panel.querySelector("[aria-pressed=true]") ?? panel.querySelector("button")).focus({ preventScroll: true });
}

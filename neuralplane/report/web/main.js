// Fills in the page, and keeps the 3D view and the panel on the same plane.

import { data, squareMetres } from "data";
import { byId, html, quiet } from "dom";
import { gapsFrom } from "gaps";
import { showInspector } from "inspector";
import { showStrip } from "strip";
import { openViewer } from "viewer";

const area = data.planes.reduce((sum, plane) => sum + plane.area, 0);
byId("summary").textContent = [
  `${data.planes.length} plane${data.planes.length === 1 ? "" : "s"}`,
  squareMetres(area),
  `${data.keyframes} keyframes of ${data.frames} frames`,
].join(" · ");
byId("notices").append(...data.notices.map((notice) => html("p", { class: "notice" }, notice)));
const drawing = (src) => html("img", { src, alt: "Floor plan with dimensions" });
const zoom = { title: "Enlarge or shrink", onclick: (event) => event.currentTarget.classList.toggle("large") };
byId("plan").append(data.plan ? html("button", zoom, drawing(data.plan)) : quiet("There is no floor or wall to draw."));
byId("notes").append(
  data.notes.length ? html("ul", {}, data.notes.map((note) => html("li", {}, note))) : quiet("The run made none."),
);
showStrip();

let selected;
const viewer = openViewer((plane, shiftKey) => {
  if (shiftKey && selected && plane !== selected) select(selected, plane);
  else select(plane);
});

function select(plane, other) {
  selected = plane;
  showInspector(plane, other, select);
  viewer?.mark(plane, other && gapsFrom(plane).find((gap) => gap.other === other));
}

select();

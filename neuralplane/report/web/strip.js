// The strip of frames, with what each stage made of them.

import { data } from "data";
import { byId, html, quiet } from "dom";

const LAYERS = {
  photo: ["Frame", "Blur and darkness harm every later stage."],
  normals: ["Normals", "A flat surface should have one colour, the same in all frames."],
  primitives: ["Primitives", "Flat patches of one frame. None should cross a corner."],
  planes: ["Planes", "The final map. Its edges should lie on the frame's."],
};

const picture = (frame, layer) => html("img", { src: frame.layers[layer], alt: `${LAYERS[layer][0]} of ${frame.name}` });

function enlarge(frame) {
  const dialog = byId("enlarged");
  const figures = Object.entries(LAYERS).map(([layer, [name]]) =>
    html("figure", {}, picture(frame, layer), quiet(name, "figcaption")),
  );
  dialog.replaceChildren(
    html("div", { class: "heading" }, html("h2", {}, frame.name), html("button", {}, "Close")),
    html("div", { class: "layers" }, figures),
  );
  dialog.showModal();
}

export function showStrip() {
  const labels = Object.values(LAYERS).map(([name, hint]) => html("div", { class: "layer" }, html("b", {}, name), quiet(hint)));
  const columns = data.strip.flatMap((frame) => [
    html("div", { class: "name quiet", title: frame.name }, frame.name),
    ...Object.keys(LAYERS).map((layer) => html("button", { onclick: () => enlarge(frame) }, picture(frame, layer))),
  ]);
  byId("strip").append(html("div", { class: "layer" }), ...labels, ...columns);
  byId("enlarged").addEventListener("click", () => byId("enlarged").close());
}

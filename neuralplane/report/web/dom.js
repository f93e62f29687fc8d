// Making elements. Strings become text nodes and are never parsed, so any name is safe to show.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.addEventListener("click", value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (text, tag = "p") => html(tag, { class: "quiet" }, text);

export const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });

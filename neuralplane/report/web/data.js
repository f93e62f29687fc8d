// What the run found. Points are in metres, with y up and the room around the origin.

import { byId } from "dom";

export const data = JSON.parse(byId("data").textContent);
export const planeById = new Map(data.planes.map((plane) => [plane.id, plane]));

// Every length and area goes through these, so that an estimate never passes for a measurement.
const about = data.estimated ? "≈ " : "";
const digits = (value) => value.toFixed(data.estimated && value >= 1 ? 1 : 2);
export const metres = (...lengths) => `${about}${lengths.map(digits).join(" × ")} m`;
export const squareMetres = (area) => `${about}${digits(area)} m²`;

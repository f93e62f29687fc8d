// Points and directions, as arrays of three numbers.

export const add = (a, b, factor = 1) => a.map((value, axis) => value + factor * b[axis]);
export const subtract = (a, b) => add(a, b, -1);
export const scaled = (a, factor) => a.map((value) => value * factor);
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
export const unit = (a) => scaled(a, 1 / (Math.hypot(...a) || 1));
export const triples = (values) => Array.from({ length: values.length / 3 }, (_, i) => values.slice(3 * i, 3 * i + 3));
export const heightOver = (plane, point) => dot(plane.normal, subtract(point, plane.centre));

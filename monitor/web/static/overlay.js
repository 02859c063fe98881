// Positioning over an image. Coordinates are fractions of the image's width and height, from its top left corner.

import { createSvgElement } from "./dom.js";

/**
 * Create an SVG element that covers its parent, with coordinates from 0 to 1 on both axes.
 * @param {string} className
 * @param {...import("./dom.js").Child} children
 */
export function createOverlay(className, ...children) {
  const attributes = {
    class: `overlay ${className}`,
    viewBox: "0 0 1 1",
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  };
  return createSvgElement("svg", attributes, children);
}

/**
 * Return the CSS properties that position an element at a point.
 * @param {number} x
 * @param {number} y
 */
export function getPositionStyle(x, y) {
  return { left: `${100 * x}%`, top: `${100 * y}%` };
}

/**
 * Return the `points` attribute of a polygon or polyline.
 * @param {[number, number][]} points
 */
export function formatPoints(points) {
  return points.map(([x, y]) => `${x},${y}`).join(" ");
}

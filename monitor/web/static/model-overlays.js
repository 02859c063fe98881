// A camera's traffic map, routes and suppressions, drawn over its image.

import { createElement, createSvgElement } from "./dom.js";
import { createOverlay, formatPoints, getPositionStyle } from "./overlay.js";

/** Converts the API's speeds, which are in body heights per second. */
const PERSON_HEIGHT_M = 1.7;
const SPEED_BINS = [
  { className: "slow", maxSpeedMPerS: 1, label: "under 1" },
  { className: "medium", maxSpeedMPerS: 1.8, label: "1 to 1.8" },
  { className: "fast", maxSpeedMPerS: Infinity, label: "over 1.8 m/s" },
];
const MIN_CELL_OPACITY = 0.15;
const CELL_OPACITY_RANGE = 0.45;
/** A cell has arrows only if its person count is at least this fraction of the largest. */
const MIN_ARROW_COUNT_FRACTION = 0.1;
const ARROW_PATH = "M-7 -1.2H1V-4.5L8 0L1 4.5V1.2H-7Z";
const ARROWHEAD_PATH = "M-8 -8L9 0L-8 8Z";
/** Line widths of routes, in percent of the image's width. The most used route has the maximum. */
const MIN_ROUTE_WIDTH = 0.2;
const MAX_ROUTE_WIDTH = 0.9;
/** Routes that cross are distinguished by colour. These are bright enough for dark video, and none is an alert's red. */
const ROUTE_COLORS = ["#5ef2a0", "#ffe14d", "#6fd3ff", "#f59bff", "#ffffff", "#ffab5e"];

function renderArrow(className, style = {}) {
  const attributes = { class: `arrow ${className}`, viewBox: "-10 -10 20 20", style, "aria-hidden": "true" };
  return createSvgElement("svg", attributes, createSvgElement("path", { d: ARROW_PATH }));
}

function renderCellArrows({ area, ways: flows }) {
  const [left, top, width, height] = area;
  const positionStyle = getPositionStyle(left + width / 2, top + height / 2);
  const lateralOffset = flows.length > 1 ? "translateY(24%)" : ""; // It separates the arrows of opposite flows.
  return flows.map((flow) => {
    const speedMPerS = flow.speed_heights_per_s * PERSON_HEIGHT_M;
    const speedBin = SPEED_BINS.find((bin) => speedMPerS < bin.maxSpeedMPerS);
    const transform = `translate(-50%, -50%) rotate(${flow.heading_rad}rad) ${lateralOffset}`;
    return renderArrow(speedBin.className, { ...positionStyle, transform });
  });
}

/**
 * Render a heatmap of where people walk, with arrows for their directions and speeds.
 * @param {object[]} cells The API's `traffic`.
 */
export function renderTrafficMap(cells) {
  const maxPersonCount = Math.max(...cells.map((cell) => cell.people));
  const rectangles = cells.map((cell) => {
    const [x, y, width, height] = cell.area;
    const opacity = MIN_CELL_OPACITY + CELL_OPACITY_RANGE * Math.sqrt(cell.people / maxPersonCount);
    return createSvgElement("rect", { x, y, width, height, opacity });
  });
  const cellsWithArrows = cells.filter((cell) => cell.people >= MIN_ARROW_COUNT_FRACTION * maxPersonCount);
  return [createOverlay("heatmap", rectangles), cellsWithArrows.map(renderCellArrows)];
}

function renderRouteArrowhead(points, style) {
  const [endX, endY] = points.at(-1);
  const previousPoint = points.findLast(([x, y]) => x !== endX || y !== endY);
  if (!previousPoint) return null;
  // The angle on the screen depends on the image's aspect ratio, which is a CSS property of the live view.
  const angle = `atan2(${endY - previousPoint[1]}, ${endX - previousPoint[0]} * var(--aspect-ratio))`;
  const transform = `translate(-50%, -50%) rotate(${angle})`;
  const attributes = {
    class: "route-arrowhead",
    viewBox: "-10 -10 20 20",
    style: { ...style, ...getPositionStyle(endX, endY), transform },
    "aria-hidden": "true",
  };
  return createSvgElement("svg", attributes, createSvgElement("path", { d: ARROWHEAD_PATH }));
}

/**
 * Render each route as a line that ends in an arrowhead. Its width increases with its share of the tracks.
 * @param {{points: [number, number][], share: number}[]} routes The API's `routes`, most used first.
 */
export function renderRoutes(routes) {
  const maxShare = Math.max(...routes.map((route) => route.share));
  const styles = routes.map((route, index) => {
    const width = MIN_ROUTE_WIDTH + (MAX_ROUTE_WIDTH - MIN_ROUTE_WIDTH) * (route.share / maxShare || 0);
    return { "--route-width": `${width}cqw`, "--route-color": ROUTE_COLORS[index % ROUTE_COLORS.length] };
  });
  const lines = routes.map(({ points }, index) =>
    createSvgElement("polyline", { points: formatPoints(points), style: styles[index] }),
  );
  const arrowheads = routes.map(({ points }, index) => renderRouteArrowhead(points, styles[index]));
  return [createOverlay("route-overlay", lines), arrowheads];
}

/** Render the legend for `renderTrafficMap`. */
export function renderTrafficLegend() {
  const heatmapEntry = createElement("span", {}, createElement("i", { class: "swatch" }), "where people walk");
  const speedEntries = SPEED_BINS.map((bin) => createElement("span", {}, renderArrow(bin.className), bin.label));
  return createElement("p", { class: "note legend" }, heatmapEntry, speedEntries);
}

/**
 * Render the areas in which suppressions apply.
 * @param {{ellipses: number[][]}[]} suppressions
 */
export function renderSuppressionAreas(suppressions) {
  const ellipses = suppressions
    .flatMap((suppression) => suppression.ellipses)
    .map(([cx, cy, rx, ry]) => createSvgElement("ellipse", { cx, cy, rx, ry }));
  return createOverlay("suppression-overlay", ellipses);
}

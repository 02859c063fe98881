// An input for drawing a polygon over an image, with a pointer or the keyboard.

import { createElement, createSvgElement, setChildren } from "./dom.js";
import { createOverlay, formatPoints, getPositionStyle } from "./overlay.js";

const MAX_VERTEX_COUNT = 64;
const COORDINATE_DECIMALS = 4;
/** The cursor's movement for one key press, as a fraction of the image size. */
const KEYBOARD_STEP = 0.025;
/** A coordinate this close to the border snaps to it, because the foot point of a truncated box is on the border. */
const BORDER_SNAP_DISTANCE = 0.02;
const ARROW_KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function snapCoordinate(coordinate) {
  if (coordinate < BORDER_SNAP_DISTANCE) return 0;
  if (coordinate > 1 - BORDER_SNAP_DISTANCE) return 1;
  return Number(coordinate.toFixed(COORDINATE_DECIMALS));
}

/** Its element covers the image, and is initially hidden. */
export class PolygonEditor {
  #vertices = [];
  #cursor = [0.5, 0.5];

  element = createElement("div", {
    class: "polygon-editor",
    hidden: true,
    tabindex: 0,
    role: "application",
    "aria-label": "Zone outline. Arrow keys move, Enter adds a corner, Backspace removes the last.",
    onclick: (event) => this.#handleClick(event),
    onkeydown: (event) => this.#handleKeyDown(event),
  });

  /** @returns {[number, number][]} The vertices as [x, y], in fractions of the image size. */
  getVertices() {
    return [...this.#vertices];
  }

  clearVertices() {
    this.#vertices = [];
    this.#render();
  }

  removeLastVertex() {
    this.#vertices.pop();
    this.#render();
  }

  #addVertexAtCursor() {
    if (this.#vertices.length < MAX_VERTEX_COUNT) this.#vertices.push(this.#cursor);
    this.#render();
  }

  #moveCursor(x, y) {
    this.#cursor = [snapCoordinate(x), snapCoordinate(y)];
    this.#render();
  }

  #handleClick(event) {
    const bounds = this.element.getBoundingClientRect();
    this.#moveCursor((event.clientX - bounds.left) / bounds.width, (event.clientY - bounds.top) / bounds.height);
    this.#addVertexAtCursor();
  }

  #handleKeyDown(event) {
    if (Object.hasOwn(ARROW_KEY_DIRECTIONS, event.key)) {
      const [directionX, directionY] = ARROW_KEY_DIRECTIONS[event.key];
      const [x, y] = this.#cursor;
      this.#moveCursor(x + KEYBOARD_STEP * directionX, y + KEYBOARD_STEP * directionY);
    } else if (event.key === "Enter" || event.key === " ") {
      this.#addVertexAtCursor();
    } else if (event.key === "Backspace") {
      this.removeLastVertex();
    } else {
      return;
    }
    event.preventDefault();
  }

  #render() {
    const polygon = createSvgElement("polygon", { points: formatPoints(this.#vertices) });
    const markers = this.#vertices.map(([x, y]) =>
      createElement("i", { class: "vertex", style: getPositionStyle(x, y) }),
    );
    const cursor = createElement("i", { class: "keyboard-cursor", style: getPositionStyle(...this.#cursor) });
    setChildren(this.element, createOverlay("draft-polygon", polygon), markers, cursor);
  }
}

// A camera's live image, with its tracks drawn over it.

import { createElement, createSvgElement, setChildren } from "./dom.js";
import { createOverlay, formatPoints, getPositionStyle } from "./overlay.js";
import { createContainer } from "./widgets.js";

/** A score that is at most this far below the threshold is shown as a warning. */
const WARNING_MARGIN = 3;

/**
 * @param {number | null} score
 * @param {number} threshold
 * @returns {"neutral" | "warning" | "danger"} The CSS class for `score`.
 */
export function getScoreSeverity(score, threshold) {
  if (score == null || score < threshold - WARNING_MARGIN) return "neutral";
  return score > threshold ? "danger" : "warning";
}

function renderTrack({ box, trail, score }, threshold) {
  const [left, top, right, bottom] = box;
  const trailLine = createSvgElement("polyline", { points: formatPoints(trail) });
  const rectangle = createSvgElement("rect", { x: left, y: top, width: right - left, height: bottom - top });
  return createSvgElement("g", { class: getScoreSeverity(score, threshold) }, trailLine, rectangle);
}

function renderTrackLabel({ box, action, score }, threshold) {
  if (!action) return null;
  const [left, top, right] = box;
  const centerX = (left + right) / 2;
  // An offset in proportion to the position keeps the label inside the image at both edges.
  const style = { ...getPositionStyle(centerX, top), "--offset-x": `${-100 * centerX}%` };
  const severity = getScoreSeverity(score, threshold);
  const scoreText = severity !== "neutral" && ` ${score.toFixed(1)}`;
  return createElement("span", { class: `overlay-label ${severity}`, style }, action, scoreText);
}

/** Displays one camera's preview frames. */
export class LiveView {
  #cameraName;
  #image;
  #trackOverlay = createOverlay("track-overlay");
  #trackLabels = createElement("div", { class: "overlay-labels", "aria-hidden": "true" });
  #placeholder = createElement("span", { class: "placeholder" });
  #people = [];
  #threshold = Infinity;
  #isCameraUp = false;

  /**
   * @param {string} cameraName
   * @param {Element[]} [layers] Drawn above the image and below the tracks.
   */
  constructor(cameraName, layers = []) {
    this.#cameraName = cameraName;
    this.#image = createElement("img", { alt: `Live image of ${cameraName}`, onload: () => this.#handleImageLoad() });
    const imageFrame = createContainer("image-frame", this.#image, layers, this.#trackOverlay, this.#trackLabels);
    this.element = createContainer("live-view no-image", imageFrame, this.#placeholder);
  }

  /**
   * @param {object} camera The camera's status.
   * @param {object} previewFrames The new frames, by camera name.
   */
  update(camera, previewFrames) {
    this.#threshold = camera.threshold;
    this.#isCameraUp = camera.up;
    if (Object.hasOwn(previewFrames, this.#cameraName)) {
      const frame = previewFrames[this.#cameraName];
      this.#people = frame.people;
      this.#image.src = `data:image/jpeg;base64,${frame.jpeg}`;
    }
    this.element.classList.toggle("offline", !camera.up);
    this.#placeholder.textContent = this.#getPlaceholderText();
  }

  /** @returns {number | null} The highest score in the current frame, or null if there is none. */
  getPeakScore() {
    if (!this.#isCameraUp) return null;
    const scores = this.#people.map((person) => person.score).filter((score) => score != null);
    return scores.length > 0 ? Math.max(...scores) : null;
  }

  #getPlaceholderText() {
    if (!this.#isCameraUp) return "No live image";
    return this.#image.src ? "" : "Waiting for an image";
  }

  /** Tracks are drawn only when their image has loaded, so that the two change together. */
  #handleImageLoad() {
    this.element.classList.remove("no-image");
    this.element.style.setProperty("--aspect-ratio", this.#image.naturalWidth / this.#image.naturalHeight);
    const tracks = this.#people.map((person) => renderTrack(person, this.#threshold));
    const labels = this.#people.map((person) => renderTrackLabel(person, this.#threshold));
    setChildren(this.#trackOverlay, tracks);
    setChildren(this.#trackLabels, labels);
  }
}

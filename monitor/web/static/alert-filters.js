// The form that filters alerts. Its values are stored as the query parameters of the page's URL fragment.

import { createElement, MemoizedView } from "./dom.js";
import { createField, createOptions } from "./widgets.js";

const KIND_CHOICES = [
  ["", "Any"],
  ["behaviour", "Behaviour"],
  ["presence", "Presence"],
  ["camera", "Camera fault"],
];
const VERDICT_CHOICES = [
  ["", "Any"],
  ["none", "Not judged"],
  ["real", "Real"],
  ["normal", "Normal"],
];
/** The day after it must still have a four-digit year. */
const MAX_DATE = "9999-12-30";

/** Return the ISO 8601 timestamp of the local midnight that is `dayOffset` days after the start of `date`. */
function getLocalMidnight(date, dayOffset) {
  const time = new Date(`${date}T00:00`);
  time.setDate(time.getDate() + dayOffset);
  return time.toJSON();
}

function renderCameraOptions(cameraNames) {
  return createOptions([["", "All"], ...cameraNames.map((name) => [name, name])]);
}

/**
 * Convert the form's values to the API's query parameters.
 * @param {Record<string, string>} filters `from` and `to` are local dates, and both are inclusive.
 */
export function buildFilterParameters({ camera, kind, verdict, name, from, to }) {
  const since = from && getLocalMidnight(from, 0);
  const until = to && getLocalMidnight(to, 1);
  return { camera, kind, verdict, name, since, until };
}

/** The filter controls. */
export class AlertFilterForm {
  #cameraNames = [];
  #selectedCameraName = "";
  #cameraSelectView = new MemoizedView(createElement("select", { name: "camera" }), renderCameraOptions);

  /** @param {(filters: Record<string, string>) => void} onChange Called when the user changes any control. */
  constructor(onChange) {
    const attributes = {
      class: "filters",
      "aria-label": "Filters",
      onchange: () => onChange(Object.fromEntries(new FormData(this.element))),
      onsubmit: (event) => event.preventDefault(),
    };
    this.element = createElement(
      "form",
      attributes,
      createField("Camera", this.#cameraSelectView.element),
      createField("Kind", createElement("select", { name: "kind" }, createOptions(KIND_CHOICES))),
      createField("Verdict", createElement("select", { name: "verdict" }, createOptions(VERDICT_CHOICES))),
      createField("Name", createElement("input", { name: "name", type: "search", placeholder: "Any" })),
      createField("From", createElement("input", { name: "from", type: "date", max: MAX_DATE })),
      createField("To", createElement("input", { name: "to", type: "date", max: MAX_DATE })),
    );
  }

  /** @param {Record<string, string>} filters The values to display. Text that the user is editing is preserved. */
  setFilters(filters) {
    this.#selectedCameraName = filters.camera ?? "";
    this.#updateCameraSelect();
    for (const control of this.element.elements) {
      if (control !== document.activeElement) control.value = filters[control.name] ?? "";
    }
  }

  /** @param {string[]} cameraNames The configured cameras. */
  setCameraNames(cameraNames) {
    if (JSON.stringify(cameraNames) === JSON.stringify(this.#cameraNames)) return;
    this.#cameraNames = cameraNames;
    this.#updateCameraSelect();
  }

  /** The selected camera is always an option, even if it is no longer configured. */
  #updateCameraSelect() {
    const optionNames = new Set(this.#cameraNames);
    if (this.#selectedCameraName) optionNames.add(this.#selectedCameraName);
    this.#cameraSelectView.update([...optionNames]);
    this.#cameraSelectView.element.value = this.#selectedCameraName;
  }
}

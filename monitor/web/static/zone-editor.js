// A camera's zones: their outlines, their list, and the form that adds one.

import { LatestResponseLoader, sendRequest } from "./api.js";
import { createElement, createSvgElement, MemoizedView } from "./dom.js";
import { createOverlay, formatPoints, getPositionStyle } from "./overlay.js";
import { PolygonEditor } from "./polygon-editor.js";
import { catchErrors, showToast } from "./toast.js";
import {
  createButton,
  createCard,
  createChip,
  createContainer,
  createField,
  createNote,
  createOptions,
} from "./widgets.js";

const MAX_NAME_LENGTH = 64;
const MIN_VERTEX_COUNT = 3;
const ACTION_LABELS = { ignore: "Ignore people", alert: "Alert on anyone" };

function renderZoneName({ name, area: vertices }) {
  const centerX = vertices.reduce((sum, [x]) => sum + x, 0) / vertices.length;
  const centerY = vertices.reduce((sum, [, y]) => sum + y, 0) / vertices.length;
  return createElement("span", { class: "overlay-label zone-name", style: getPositionStyle(centerX, centerY) }, name);
}

function renderZoneOutlines(zones) {
  const polygons = zones.map((zone) =>
    createSvgElement("polygon", { class: zone.action, points: formatPoints(zone.area) }),
  );
  return [createOverlay("zone-overlay", polygons), zones.map(renderZoneName)];
}

function parseHours(text) {
  const intervals = text.split(";").map((interval) => interval.trim());
  return intervals.filter(Boolean);
}

/** The caller positions its four elements: `outlineLayer` and `drawingLayer` over the image, `form` and `card`. */
export class ZoneEditor {
  #cameraName;
  #zones = [];
  #loader = new LatestResponseLoader();
  #polygonEditor = new PolygonEditor();
  #outlineView = new MemoizedView(createContainer("overlay-layer"), renderZoneOutlines);
  #listView = new MemoizedView(createElement("div"), (zones) => this.#renderList(zones));
  #drawButton = createButton("Draw a zone", () => this.#setDrawingMode(true));

  outlineLayer = this.#outlineView.element;
  drawingLayer = this.#polygonEditor.element;
  form = this.#createForm();
  card = createCard("Zones", this.#listView.element, this.#drawButton);

  /** @param {string} cameraName */
  constructor(cameraName) {
    this.#cameraName = cameraName;
  }

  /** Reload the zones. */
  async refresh() {
    await this.#loader.load("/api/zones", { camera: this.#cameraName }, (zones) => {
      this.#zones = zones;
      this.#outlineView.update(zones);
      this.#listView.update(zones);
    });
  }

  #createForm() {
    const nameInput = createElement("input", {
      name: "zone_name",
      required: true,
      maxlength: MAX_NAME_LENGTH,
      autocomplete: "off",
    });
    const actionSelect = createElement("select", { name: "zone_action" }, createOptions(Object.entries(ACTION_LABELS)));
    const hoursInput = createElement("input", {
      name: "hours",
      placeholder: "Mon-Fri 22:00-06:00; Sun",
      autocomplete: "off",
    });
    const buttons = createContainer(
      "button-row",
      createElement("button", { class: "primary" }, "Save zone"),
      createButton("Undo corner", () => this.#polygonEditor.removeLastVertex()),
      createButton("Cancel", () => this.#setDrawingMode(false)),
    );
    const onSubmit = catchErrors((event) => this.#handleSubmit(event));
    return createElement(
      "form",
      { class: "card zone-form", hidden: true, "aria-label": "New zone", onsubmit: onSubmit },
      createNote("Click the corners on the image, or use the arrow keys and Enter. A person is where their feet are."),
      createField("Name", nameInput),
      createField("Action", actionSelect),
      createField("Hours (optional)", hoursInput),
      buttons,
    );
  }

  #renderList(zones) {
    if (zones.length === 0) return createNote("Ignore a road, or alert on anyone in a yard.");
    const items = zones.map((zone) => this.#renderListItem(zone));
    return createElement("ul", { class: "item-list" }, items);
  }

  #renderListItem(zone) {
    const description = [ACTION_LABELS[zone.action], ...(zone.hours ?? [])].join(", ");
    const summary = createElement("div", {}, createElement("b", {}, zone.name), createNote(description));
    const isFromConfigFile = zone.hours == null;
    if (isFromConfigFile) return createElement("li", {}, summary, createChip("In the config"));
    const onRemove = catchErrors(() => this.#deleteZone(zone));
    return createElement("li", {}, summary, createButton("Remove", onRemove, { "aria-label": `Remove ${zone.name}` }));
  }

  #setDrawingMode(isDrawing) {
    this.form.reset();
    this.#polygonEditor.clearVertices();
    this.form.hidden = !isDrawing;
    this.drawingLayer.hidden = !isDrawing;
    this.#drawButton.hidden = isDrawing;
    const elementToFocus = isDrawing ? this.drawingLayer : this.#drawButton;
    elementToFocus.focus();
  }

  async #handleSubmit(event) {
    event.preventDefault();
    const formData = new FormData(this.form);
    const name = formData.get("zone_name").trim();
    const area = this.#polygonEditor.getVertices();
    if (area.length < MIN_VERTEX_COUNT) throw new Error("A zone needs three corners or more. Click them on the image.");
    if (this.#zones.some((zone) => zone.name === name))
      throw new Error("There is a zone of that name. Choose another.");
    await this.#saveZone({ name, action: formData.get("zone_action"), area, hours: parseHours(formData.get("hours")) });
    this.#setDrawingMode(false);
  }

  async #saveZone({ name, action, area, hours }) {
    await sendRequest("PUT", "/api/zones", { camera: this.#cameraName, name }, { action, area, hours });
    await this.refresh();
    showToast(`The zone ${name} is active.`);
  }

  async #deleteZone(zone) {
    await sendRequest("DELETE", "/api/zones", { camera: this.#cameraName, name: zone.name });
    await this.refresh();
    showToast(`The zone ${zone.name} is removed.`, () => this.#saveZone(zone));
  }
}

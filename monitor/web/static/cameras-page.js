// The page with all cameras and the latest alerts.

import { AlertList } from "./alert-list.js";
import { formatQuery, LatestResponseLoader } from "./api.js";
import { CameraStateChips, CameraStatusPanel } from "./camera-status.js";
import { createElement, KeyedList, MemoizedView } from "./dom.js";
import { formatCount } from "./format.js";
import { LiveView } from "./live-view.js";
import { createContainer, createNote } from "./widgets.js";

const LATEST_ALERT_COUNT = 8;
/** With more cameras than this, the grid uses its compact layout. */
const MAX_LARGE_TILE_COUNT = 4;

function renderCameraCount(upCount, totalCount) {
  return totalCount > 1 && `${upCount} of ${formatCount(totalCount, "camera")} up`;
}

function renderEmptyState(isEmpty) {
  if (!isEmpty) return null;
  return createContainer(
    "card empty-state",
    createElement("h2", {}, "No cameras yet"),
    createNote("Add one to the config file, and reload the daemon. It appears here and starts to learn by itself."),
    createElement("pre", {}, "cameras:\n  gate:\n    url: rtsp://192.0.2.10/stream"),
  );
}

class CameraTile {
  #liveView;
  #stateChips = new CameraStateChips();
  #statusPanel = new CameraStatusPanel();
  #visibilityObserver;

  /** The element's `data-visible` attribute is "false" while it is outside the viewport. */
  constructor(cameraName, visibilityObserver) {
    this.#liveView = new LiveView(cameraName);
    const link = createElement("a", { href: `#camera${formatQuery({ name: cameraName })}` }, cameraName);
    this.element = createElement(
      "li",
      { class: "camera-tile card", "data-camera-name": cameraName, "data-visible": "true" },
      this.#liveView.element,
      createContainer("heading-row", createElement("h2", {}, link), this.#stateChips.element),
      this.#statusPanel.element,
    );
    this.#visibilityObserver = visibilityObserver;
    visibilityObserver.observe(this.element);
  }

  update(camera, previewFrames) {
    this.#stateChips.update(camera);
    this.#liveView.update(camera, previewFrames);
    this.#statusPanel.update(camera, this.#liveView.getPeakScore());
  }

  dispose() {
    this.#visibilityObserver.unobserve(this.element);
  }
}

/** Implements `Page` of main.js, for `#cameras`. */
export class CamerasPage {
  #loader = new LatestResponseLoader();
  #visibilityObserver = new IntersectionObserver((entries) => {
    for (const entry of entries) entry.target.dataset.visible = entry.isIntersecting;
  });
  #grid = new KeyedList(
    createElement("ul", { class: "camera-grid" }),
    (camera) => camera.name,
    (camera) => new CameraTile(camera.name, this.#visibilityObserver),
  );
  #cameraCountView = new MemoizedView(createNote(), renderCameraCount);
  #emptyStateView = new MemoizedView(createElement("div"), renderEmptyState);
  #alertList = new AlertList((alert) => `#alerts/${alert.id}`);

  constructor() {
    const camerasHeading = createContainer(
      "heading-row",
      createElement("h1", {}, "Cameras"),
      this.#cameraCountView.element,
    );
    const alertsHeading = createContainer(
      "heading-row",
      createElement("h2", { id: "latest-alerts" }, "Latest alerts"),
      createElement("a", { href: "#alerts" }, "See all"),
    );
    this.element = createContainer(
      "cameras-page",
      createElement("div", {}, camerasHeading, this.#emptyStateView.element, this.#grid.element),
      createElement("section", { "aria-labelledby": "latest-alerts" }, alertsHeading, this.#alertList.element),
    );
  }

  update(cameras, previewFrames) {
    const upCount = cameras.filter((camera) => camera.up).length;
    this.#cameraCountView.update(upCount, cameras.length);
    this.#emptyStateView.update(cameras.length === 0);
    this.#grid.element.dataset.compact = cameras.length > MAX_LARGE_TILE_COUNT;
    this.#grid.update(cameras, previewFrames);
  }

  async refresh() {
    const parameters = { limit: LATEST_ALERT_COUNT };
    await this.#loader.load("/api/alerts", parameters, (alerts) => this.#alertList.update(alerts, "No alerts yet."));
  }

  getVisibleCameraNames() {
    const visibleTiles = this.#grid.element.querySelectorAll('[data-visible="true"]');
    return Array.from(visibleTiles, (tile) => tile.dataset.cameraName);
  }

  dispose() {
    this.#visibilityObserver.disconnect();
  }
}

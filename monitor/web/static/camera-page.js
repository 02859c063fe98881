// The page of one camera: its live view, model, zones, labels and controls.

import { formatQuery, LatestResponseLoader } from "./api.js";
import {
  renderLearningControls,
  renderRouteCaption,
  renderSnoozeControls,
  renderSuppressionList,
  renderThreshold,
  renderTopics,
  renderWatchedCauses,
  renderWeeklyStatistics,
} from "./camera-cards.js";
import { CameraStateChips, CameraStatusPanel } from "./camera-status.js";
import { createElement, MemoizedView } from "./dom.js";
import { LabelList } from "./labels.js";
import { LiveView } from "./live-view.js";
import { renderRoutes, renderSuppressionAreas, renderTrafficLegend, renderTrafficMap } from "./model-overlays.js";
import { catchErrors } from "./toast.js";
import { createCard, createContainer, createNote } from "./widgets.js";
import { ZoneEditor } from "./zone-editor.js";

/** A checkbox that shows and hides the `elements` of one layer. */
class LayerToggle {
  #elements;
  #checkbox = createElement("input", { type: "checkbox", onchange: () => this.setVisible(this.#checkbox.checked) });

  constructor(label, elements, { isVisible }) {
    this.#elements = elements;
    this.element = createElement("label", { class: "toggle" }, this.#checkbox, label);
    this.setVisible(isVisible);
  }

  setVisible(isVisible) {
    this.#checkbox.checked = isVisible;
    for (const element of this.#elements) element.hidden = !isVisible;
  }
}

/** Implements `Page` of main.js, for `#camera?name=NAME`. */
export class CameraPage {
  #cameraName;
  #isConfigured = false;
  /** Undefined before the first update, and null while the camera has no model. */
  #modelId;
  #loader = new LatestResponseLoader();
  #stateChips = new CameraStateChips();
  #statusPanel = new CameraStatusPanel();
  #trafficView = new MemoizedView(createContainer("overlay-layer"), renderTrafficMap);
  #trafficLegend = renderTrafficLegend();
  #trafficToggle = new LayerToggle("Traffic", [this.#trafficView.element, this.#trafficLegend], { isVisible: true });
  #hasRoutes = false;
  #routesView = new MemoizedView(createContainer("overlay-layer"), renderRoutes);
  #routeCaptionView = new MemoizedView(createNote(), renderRouteCaption);
  #watchedCausesView = new MemoizedView(createContainer("stack"), renderWatchedCauses);
  #thresholdView = new MemoizedView(createContainer("stack"), renderThreshold);
  #suppressionAreasView = new MemoizedView(createContainer("overlay-layer"), renderSuppressionAreas);
  #suppressionListView = new MemoizedView(createContainer("stack"), renderSuppressionList);
  #topicsView = new MemoizedView(createContainer("stack"), renderTopics);
  #statisticsView = new MemoizedView(createContainer("stack"), renderWeeklyStatistics);
  #snoozeView = new MemoizedView(createContainer("stack"), renderSnoozeControls);
  #learningControlsView = new MemoizedView(createContainer("stack"), (learningState) =>
    renderLearningControls(this.#cameraName, learningState, () => this.refresh()),
  );
  #notFoundNote = createElement(
    "p",
    { class: "card note empty-state", hidden: true },
    "The config has no camera of this name.",
  );
  #zoneEditor;
  #labelList;
  #liveView;
  #content;

  constructor({ name: cameraName = "" }) {
    this.#cameraName = cameraName;
    this.#zoneEditor = new ZoneEditor(cameraName);
    this.#labelList = new LabelList(cameraName);
    this.#liveView = new LiveView(cameraName, [
      this.#suppressionAreasView.element,
      this.#trafficView.element,
      this.#routesView.element,
      this.#zoneEditor.outlineLayer,
      this.#zoneEditor.drawingLayer,
    ]);
    this.#content = createContainer("camera-page", this.#createMainColumn(), this.#createSideColumn());
    const heading = createContainer(
      "heading-row camera-heading",
      createContainer("button-row", createElement("h1", {}, cameraName), this.#stateChips.element),
      createContainer(
        "heading-links",
        createElement("a", { href: `#alerts${formatQuery({ camera: cameraName })}` }, "Its alerts"),
        createElement("a", { href: `#near-misses${formatQuery({ camera: cameraName })}` }, "Its near misses"),
      ),
    );
    this.element = createElement("div", {}, heading, this.#notFoundNote, this.#content);
  }

  update(cameras, previewFrames) {
    const camera = cameras.find(({ name }) => name === this.#cameraName);
    this.#isConfigured = camera !== undefined;
    this.#notFoundNote.hidden = this.#isConfigured;
    this.#content.hidden = !this.#isConfigured;
    if (!camera) return;
    this.#stateChips.update(camera);
    this.#liveView.update(camera, previewFrames);
    this.#statusPanel.update(camera, this.#liveView.getPeakScore());
    this.#snoozeView.update(this.#cameraName, camera.snoozed_until_utc);
    const modelState = { isLearning: camera.learning != null, isModelConverted: camera.model_converted };
    this.#watchedCausesView.update(camera.watched_causes, modelState);
    const thresholdValues = [camera.threshold, camera.calibrated_threshold, camera.threshold_correction];
    this.#thresholdView.update(...thresholdValues.map((value) => value.toFixed(1)));
    const hasModelChanged = this.#modelId !== undefined && this.#modelId !== camera.model;
    this.#modelId = camera.model;
    if (hasModelChanged) {
      const refreshPage = catchErrors(() => this.refresh());
      refreshPage();
    }
  }

  async refresh() {
    if (!this.#isConfigured) return;
    await Promise.all([
      this.#zoneEditor.refresh(),
      this.#labelList.refresh(),
      this.#loader.load("/api/learned", { camera: this.#cameraName }, (overview) => this.#showModelOverview(overview)),
    ]);
  }

  getVisibleCameraNames() {
    return [this.#cameraName];
  }

  #createMainColumn() {
    const layerToggles = createContainer(
      "button-row",
      new LayerToggle("Routes", [this.#routesView.element], { isVisible: true }).element,
      this.#trafficToggle.element,
      new LayerToggle("Zones", [this.#zoneEditor.outlineLayer], { isVisible: true }).element,
      new LayerToggle("Called normal", [this.#suppressionAreasView.element], { isVisible: false }).element,
    );
    const layerControls = createContainer("layer-controls", layerToggles, this.#trafficLegend);
    const suppressionCard = createCard("Called normal", this.#suppressionListView.element);
    return createContainer(
      "stack",
      createContainer(
        "camera-tile card",
        this.#liveView.element,
        this.#statusPanel.element,
        layerControls,
        this.#routeCaptionView.element,
      ),
      this.#zoneEditor.form,
      createContainer("card-pair", this.#zoneEditor.card, suppressionCard),
    );
  }

  #createSideColumn() {
    return createContainer(
      "stack",
      createCard("What it reports now", this.#watchedCausesView.element, this.#thresholdView.element),
      createCard("What it learned", this.#topicsView.element, this.#learningControlsView.element),
      this.#labelList.element,
      createCard("The last week", this.#statisticsView.element),
      createCard("Snooze", this.#snoozeView.element),
    );
  }

  #showModelOverview(overview) {
    const { lessons: suppressions, learns: isLearningEnabled, can_restore: canRestore, snapshots } = overview;
    this.#trafficView.update(overview.traffic);
    const hasRoutes = overview.routes.length > 0;
    // The two layers obscure each other, so the traffic map is the default only if there are no routes.
    if (hasRoutes !== this.#hasRoutes) this.#trafficToggle.setVisible(!hasRoutes);
    this.#hasRoutes = hasRoutes;
    this.#routesView.update(overview.routes);
    this.#routeCaptionView.update(overview.routes, overview.no_routes_reason);
    this.#suppressionAreasView.update(suppressions);
    this.#suppressionListView.update(this.#cameraName, suppressions);
    this.#topicsView.update(overview.topics, overview.people, overview.duration_s);
    this.#statisticsView.update(overview.week);
    this.#learningControlsView.update({ isLearningEnabled, canRestore, snapshots });
  }
}

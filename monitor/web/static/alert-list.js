// A list of links to alerts.

import { buildMediaUrl } from "./api.js";
import { createElement, KeyedList, MemoizedView } from "./dom.js";
import { capitalizeText, formatTime } from "./format.js";
import { createChip, createContainer } from "./widgets.js";

/**
 * Render the chips for an alert's label, activity and verdict.
 * @param {object} alert
 */
export function renderAlertChips(alert) {
  return [
    alert.name && createChip(alert.name, "info label-chip"),
    !alert.end_utc && createChip("Ongoing", "warning"),
    alert.verdict === "normal" && createChip("Normal", "success"),
    alert.verdict === "real" && createChip("Real", "danger"),
  ];
}

function renderThumbnail(snapshotPath) {
  return snapshotPath && createElement("img", { src: buildMediaUrl(snapshotPath), alt: "", loading: "lazy" });
}

function renderSummary(alert) {
  const cameraName = createElement("b", {}, alert.source);
  const time = createElement("time", { datetime: alert.start_utc }, formatTime(alert.start_utc));
  return [
    createElement("span", { class: "reason" }, capitalizeText(alert.reason)),
    createElement("span", { class: "metadata" }, cameraName, time, renderAlertChips(alert)),
  ];
}

class AlertListItem {
  #thumbnailView = new MemoizedView(createElement("span", { class: "thumbnail" }), renderThumbnail);
  #summaryView = new MemoizedView(createElement("span", { class: "alert-summary" }), renderSummary);
  #link = createElement("a", {}, this.#thumbnailView.element, this.#summaryView.element);
  element = createElement("li", {}, this.#link);

  update(alert, buildAlertUrl, selectedId) {
    this.#link.href = buildAlertUrl(alert);
    this.#link.ariaCurrent = alert.id === selectedId ? "true" : null;
    this.#thumbnailView.update(alert.snapshot);
    // The current date is an input because `formatTime` omits it.
    this.#summaryView.update(alert, new Date().toDateString());
  }
}

/** The card that lists alerts. */
export class AlertList {
  #buildAlertUrl;
  #list = new KeyedList(
    createElement("ul"),
    (alert) => alert.id,
    () => new AlertListItem(),
  );
  #emptyNote = createElement("p", { class: "note empty-state", hidden: true });
  element = createContainer("card alert-list", this.#list.element, this.#emptyNote);

  /** @param {(alert: object) => string} buildAlertUrl Returns the target of an alert's link. */
  constructor(buildAlertUrl) {
    this.#buildAlertUrl = buildAlertUrl;
  }

  /**
   * @param {object[]} alerts
   * @param {string} emptyMessage Shown if `alerts` is empty.
   * @param {string} [selectedId] The alert to highlight.
   */
  update(alerts, emptyMessage, selectedId = undefined) {
    this.#emptyNote.textContent = emptyMessage;
    this.#emptyNote.hidden = alerts.length > 0;
    this.#list.update(alerts, this.#buildAlertUrl, selectedId);
  }
}

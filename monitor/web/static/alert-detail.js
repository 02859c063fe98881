// One alert: its media, its score explanation, its verdict, its label and similar tracks.

import { renderAlertChips } from "./alert-list.js";
import { buildMediaUrl, formatQuery, LatestResponseLoader } from "./api.js";
import { renderActionTable, renderScoreChart } from "./charts.js";
import { createElement, MemoizedView } from "./dom.js";
import { capitalizeText, formatElapsedTime, formatPersonCount, formatTime } from "./format.js";
import { LabelForm } from "./labels.js";
import { SimilarTrackSearch } from "./similar-tracks.js";
import { VerdictControls } from "./verdict-controls.js";
import { createContainer } from "./widgets.js";

/** Playback starts this long before the end of the clip, which is 1 s before the event. */
const PLAYBACK_START_FROM_END_S = 5;

function renderHeader(alert) {
  const details = [formatTime(alert.start_utc)];
  if (alert.end_utc) details.push(`lasted ${formatElapsedTime(alert.start_utc, alert.end_utc)}`);
  if (alert.people > 1) details.push(formatPersonCount(alert.people));
  const cameraLink = createElement("a", { href: `#camera${formatQuery({ name: alert.source })}` }, alert.source);
  const detailElements = details.map((detail) => createElement("span", {}, detail));
  return [
    createElement("h2", {}, capitalizeText(alert.reason)),
    createElement("p", { class: "metadata" }, cameraLink, detailElements, renderAlertChips(alert)),
  ];
}

function renderClip(clipUrl, posterUrl) {
  const video = createElement("video", {
    src: clipUrl,
    poster: posterUrl,
    autoplay: !matchMedia("(prefers-reduced-motion: reduce)").matches,
    controls: true,
    loop: true,
    playsinline: true,
    "aria-label": "Clip of the alert",
  });
  video.muted = true; // The attribute has no effect on an element that a script created.
  video.addEventListener("loadedmetadata", () => {
    video.currentTime = Math.max(0, video.duration - PLAYBACK_START_FROM_END_S);
  });
  return video;
}

function renderMedia(clipPath, snapshotPath) {
  const snapshotUrl = snapshotPath && buildMediaUrl(snapshotPath);
  if (clipPath) return renderClip(buildMediaUrl(clipPath), snapshotUrl);
  if (snapshotUrl) return createElement("img", { src: snapshotUrl, alt: "Snapshot of the alert" });
  return createElement("span", {}, "No image");
}

function renderExplanation(explanation) {
  if (!explanation) return null;
  return [
    createElement("section", {}, createElement("h3", {}, "Score over time"), renderScoreChart(explanation)),
    createElement("section", {}, createElement("h3", {}, "Mix of actions"), renderActionTable(explanation.mix)),
  ];
}

/** Loads and displays the selected alert. */
export class AlertDetail {
  #loader = new LatestResponseLoader();
  #headerView = new MemoizedView(createElement("div"), renderHeader);
  #mediaView = new MemoizedView(createContainer("alert-media"), renderMedia);
  #explanationView = new MemoizedView(createContainer("explanation"), renderExplanation);
  #similarTrackSearch = new SimilarTrackSearch();
  #errorNote = createElement("p", { class: "card note empty-state", hidden: true });
  #verdictControls;
  #labelForm;
  #article;

  /** @param {() => Promise<void>} onChange Called after the user changes an alert's verdict or label. */
  constructor(onChange) {
    this.#verdictControls = new VerdictControls(onChange);
    this.#labelForm = new LabelForm(onChange);
    this.#article = createElement(
      "article",
      { class: "card alert-detail", hidden: true },
      this.#headerView.element,
      this.#mediaView.element,
      this.#verdictControls.element,
      this.#explanationView.element,
      createContainer("label-controls", this.#labelForm.element, this.#similarTrackSearch.searchButton),
      this.#similarTrackSearch.resultsSection,
    );
    this.element = createElement("div", {}, this.#article, this.#errorNote);
  }

  /** @returns {Record<string, () => Promise<void>>} The handler of each keyboard shortcut, by lower-case key. */
  getShortcuts() {
    return {
      n: () => this.#verdictControls.toggleVerdict("normal"),
      r: () => this.#verdictControls.toggleVerdict("real"),
      u: () => this.#verdictControls.undoVerdict(),
    };
  }

  /** @param {string | undefined} alertId The alert to display, if any. A request error is displayed in its place. */
  async loadAlert(alertId) {
    // While the new alert loads, a shortcut must not change the verdict of the previous one.
    this.#verdictControls.disableUnlessSelected(alertId);
    if (!alertId) {
      this.#hideAlert("");
      return;
    }
    try {
      await this.#loader.load(`/api/alerts/${encodeURIComponent(alertId)}`, {}, (alert) => this.#showAlert(alert));
    } catch (error) {
      this.#hideAlert(error.message);
    }
  }

  #showAlert(alert) {
    const { why: explanation, ...headerFields } = alert;
    this.#article.hidden = false;
    this.#errorNote.hidden = true;
    this.#mediaView.update(alert.clip, alert.snapshot);
    this.#headerView.update(headerFields);
    this.#explanationView.update(explanation);
    this.#labelForm.update(alert);
    this.#similarTrackSearch.update(alert);
    this.#verdictControls.update(alert);
  }

  #hideAlert(errorMessage) {
    this.#verdictControls.disableUnlessSelected(null);
    this.#article.hidden = true;
    this.#errorNote.textContent = errorMessage;
    this.#errorNote.hidden = !errorMessage;
    this.#mediaView.update(null, null); // This stops playback.
  }
}

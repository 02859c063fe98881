// A camera's state, its learning progress, and its score relative to its threshold.

import { createElement, MemoizedView } from "./dom.js";
import { capitalizeText, formatTime } from "./format.js";
import { getScoreSeverity } from "./live-view.js";
import { createChip, createContainer } from "./widgets.js";

/** The label and CSS class of each camera state. */
const STATE_CHIPS = {
  watching: ["Watching", "success"],
  learning: ["Learning", "info"],
  connecting: ["Connecting", ""],
  ended: ["Ended", ""],
  down: ["Down", "danger"],
  frozen: ["Frozen", "danger"],
  blind: ["Cannot see", "danger"],
  moved: ["Moved", "danger"],
  overloaded: ["Overloaded", "danger"],
  undecodable: ["Cannot decode", "danger"],
  lighting: ["Light changing", "warning"],
  away: ["On patrol", "warning"],
  noisy: ["Noisy image", "warning"],
  slow: ["Few frames", "warning"],
};

/** The threshold's position, as a fraction of the gauge's length. */
const GAUGE_THRESHOLD_FRACTION = 0.66;
/** The shortest bar for a scored track, as a fraction of the gauge's length. */
const GAUGE_MIN_FRACTION = 0.03;
/** The score difference that the gauge's full length represents. */
const GAUGE_SCORE_RANGE = 24;

function renderArmingChip(isArmed, snoozedUntilUtc) {
  if (snoozedUntilUtc) {
    return createChip(`Snoozed until ${formatTime(snoozedUntilUtc, { showSeconds: false })}`, "warning");
  }
  return isArmed ? null : createChip("Disarmed", "warning");
}

function renderStateChips(state, isArmed, snoozedUntilUtc) {
  const [label, className] = STATE_CHIPS[state] ?? [capitalizeText(state), "warning"];
  return [renderArmingChip(isArmed, snoozedUntilUtc), createChip(label, className)];
}

function computeGaugeFraction(score, threshold) {
  if (score == null) return 0;
  const fraction = GAUGE_THRESHOLD_FRACTION + (score - threshold) / GAUGE_SCORE_RANGE;
  return Math.min(1, Math.max(GAUGE_MIN_FRACTION, fraction));
}

function formatGaugeReading(score, trackCount) {
  if (score != null) return `Score ${Math.max(0, score).toFixed(1)}`;
  return trackCount > 0 ? "Score …" : "Nobody in view";
}

function renderScoreGauge(score, threshold, trackCount) {
  const bar = createElement("span", {
    class: `bar with-marker ${getScoreSeverity(score, threshold)}`,
    style: { "--fraction": computeGaugeFraction(score, threshold), "--marker-position": GAUGE_THRESHOLD_FRACTION },
  });
  const reading = createElement("span", {}, formatGaugeReading(score, trackCount));
  return createContainer("gauge", reading, bar, createElement("span", {}, `alerts at ${threshold.toFixed(1)}`));
}

function renderMeters({ learningProgress, isScoring, score, threshold, trackCount }) {
  const progressBar =
    learningProgress != null &&
    createElement("div", { class: "bar progress", style: { "--fraction": learningProgress } });
  return [progressBar, isScoring && renderScoreGauge(score, threshold, trackCount)];
}

/** The state chip already says "Watching", so that sentence is omitted. */
function renderStateDetail(detail) {
  if (detail === "Watching.") return null;
  return createElement("p", { class: "note", title: detail }, detail.replace(/^Watching\. /, ""));
}

/** Displays a camera's state, and whether it is snoozed or disarmed. */
export class CameraStateChips {
  #view = new MemoizedView(createElement("span", { class: "chips" }), renderStateChips);
  element = this.#view.element;

  /** @param {object} camera The camera's status. */
  update(camera) {
    this.#view.update(camera.state, camera.armed, camera.snoozed_until_utc);
  }
}

/** Displays a camera's learning progress, its score gauge and the description of its state. */
export class CameraStatusPanel {
  #metersView = new MemoizedView(createElement("div"), renderMeters);
  #detailView = new MemoizedView(createElement("div"), renderStateDetail);
  element = createContainer("camera-status", this.#metersView.element, this.#detailView.element);

  /**
   * @param {object} camera The camera's status.
   * @param {number | null} score The highest score in the displayed frame.
   */
  update(camera, score) {
    this.#detailView.update(camera.detail);
    this.#metersView.update({
      learningProgress: camera.state === "learning" ? camera.learning.progress : null,
      isScoring: camera.up && (Boolean(camera.model) || camera.watched_causes.length > 0),
      score,
      threshold: camera.threshold,
      trackCount: camera.tracks,
    });
  }
}

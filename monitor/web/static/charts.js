// Charts of a track's score history, and of the fraction of time spent on each action.

import { createElement, createSvgElement } from "./dom.js";
import { capitalizeText, formatDuration, formatPercent } from "./format.js";
import { createOverlay, formatPoints } from "./overlay.js";
import { createTable } from "./widgets.js";

/** The y axis starts this far below the threshold. Lower scores are clamped. */
const SCORE_RANGE_BELOW_THRESHOLD = 12;
/** The y axis ends this far above the larger of the peak score and the threshold. */
const SCORE_TOP_MARGIN = 3;
/** The x axis extends at least this far before and after the start of the alert. */
const MIN_TIME_MARGIN_S = 1;
/** An action is omitted if both its observed and its usual fraction are below this. */
const MIN_DISPLAYED_FRACTION = 0.02;

function renderScorePlot({ timesS, scores, threshold, startS, endS, peakScore }) {
  const axisMin = threshold - SCORE_RANGE_BELOW_THRESHOLD;
  const axisMax = Math.max(peakScore, threshold) + SCORE_TOP_MARGIN;
  const scaleTime = (timeS) => (timeS - startS) / (endS - startS);
  const scaleScore = (score) => (axisMax - Math.max(score, axisMin)) / (axisMax - axisMin);

  const alertStartX = scaleTime(0);
  const thresholdY = scaleScore(threshold);
  const linePoints = timesS.map((timeS, index) => [scaleTime(timeS), scaleScore(scores[index])]);
  const exceedancePoints = [
    [scaleTime(timesS[0]), thresholdY],
    ...linePoints.map(([x, y]) => [x, Math.min(y, thresholdY)]),
    [scaleTime(timesS.at(-1)), thresholdY],
  ];
  return createOverlay(
    "score-plot",
    createSvgElement("polygon", { points: formatPoints(exceedancePoints) }),
    createSvgElement("line", { class: "alert-start", x1: alertStartX, x2: alertStartX, y1: 0, y2: 1 }),
    createSvgElement("line", { class: "threshold", x1: 0, x2: 1, y1: thresholdY, y2: thresholdY }),
    createSvgElement("polyline", { points: formatPoints(linePoints) }),
  );
}

/**
 * Render a line chart of a track's score, with the area above the threshold filled.
 * @param {{times_s: number[], scores: number[], threshold: number}} explanation The alert starts at time 0.
 */
export function renderScoreChart({ times_s: timesS, scores, threshold }) {
  const peakScore = Math.max(...scores);
  const startS = Math.min(timesS[0], -MIN_TIME_MARGIN_S);
  const endS = Math.max(timesS.at(-1), MIN_TIME_MARGIN_S);
  const plot = renderScorePlot({ timesS, scores, threshold, startS, endS, peakScore });
  const description = `Peak ${peakScore.toFixed(1)}, against a threshold of ${threshold.toFixed(1)}`;
  const chart = createElement("div", { class: "score-chart", role: "img", "aria-label": description }, plot);

  const peakLabel = createElement("b", {}, `peak ${peakScore.toFixed(1)}`);
  const thresholdLabel = createElement("span", { class: "threshold-label" }, ` over ${threshold.toFixed(1)}`);
  const caption = createElement(
    "figcaption",
    { class: "axis" },
    createElement("span", {}, `${formatDuration(-startS)} before`),
    createElement("span", {}, peakLabel, thresholdLabel),
    createElement("span", {}, `${formatDuration(endS)} after`),
  );
  return createElement("figure", {}, chart, caption);
}

function renderFractionBar(fraction, className = "") {
  const bar = createElement("span", { class: `bar ${className}`, style: { "--fraction": fraction ?? 0 } });
  const label = createElement("span", {}, fraction == null ? "rare" : formatPercent(fraction));
  return createElement("span", { class: "fraction-cell" }, bar, label);
}

/**
 * Render a table that compares a track's actions with the camera's usual ones.
 * @param {{action: string, share: number, usual: number | null}[]} actionFractions `usual` is null for a rare action.
 */
export function renderActionTable(actionFractions) {
  const rows = actionFractions
    .map(({ action, share, usual }) => ({ action, fraction: share, usualFraction: usual }))
    .filter(({ fraction, usualFraction }) => Math.max(fraction, usualFraction ?? 0) >= MIN_DISPLAYED_FRACTION)
    .sort((first, second) => second.fraction - first.fraction)
    .map(({ action, fraction, usualFraction }) => [
      capitalizeText(action),
      renderFractionBar(fraction),
      renderFractionBar(usualFraction, "baseline"),
    ]);
  return createTable("fraction-table", ["Action", "This person", "Usual"], rows);
}

/**
 * Render a table of a model's topics, most frequent first.
 * @param {Record<string, number>} topicFractions The fraction of time spent in each topic.
 */
export function renderTopicTable(topicFractions) {
  const rows = Object.entries(topicFractions)
    .sort(([, firstFraction], [, secondFraction]) => secondFraction - firstFraction)
    .map(([topic, fraction]) => [capitalizeText(topic), renderFractionBar(fraction)]);
  return createTable("fraction-table", ["Topic", "Share of time"], rows);
}

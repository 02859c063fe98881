// The contents of the cards on a camera's page.

import { sendRequest } from "./api.js";
import { renderTopicTable } from "./charts.js";
import { createElement } from "./dom.js";
import {
  capitalizeText,
  formatCause,
  formatCount,
  formatDuration,
  formatPercent,
  formatPersonCount,
  formatRate,
  formatTime,
} from "./format.js";
import { catchErrors, showToast } from "./toast.js";
import { createButton, createChip, createContainer, createNote, createTable } from "./widgets.js";

const SNOOZE_CHOICES = [
  { label: "15 min", durationS: 900 },
  { label: "1 hour", durationS: 3600 },
  { label: "8 hours", durationS: 28_800 },
  { label: "1 day", durationS: 86_400 },
];
const END_SNOOZE_CHOICE = { label: "Wake it now", durationS: 0 };
const OPERATION_LABELS = {
  reset: "Learn afresh",
  restore: "Restore",
  undo: "Undo",
  detector_change: "Detector change",
};
/** The message for each value of the API's `no_routes_reason`. */
const NO_ROUTES_MESSAGES = {
  learning: "No routes yet. They appear when the camera has finished learning.",
  converted: "No routes: an earlier release made this model. Unusual routes are not reported until it is retrained.",
  unknown_view: "No routes: the camera has sent no image of a view that the model knows.",
  too_few_tracks: "No routes: too few people followed a common path in the training video.",
};

/**
 * Render the caption of the routes on the live image, or the reason why there are none.
 * @param {{share: number}[]} routes The API's `routes`, most used first.
 * @param {string | null} noRoutesReason
 */
export function renderRouteCaption(routes, noRoutesReason) {
  if (noRoutesReason) return NO_ROUTES_MESSAGES[noRoutesReason];
  const count = formatCount(routes.length, "learned route");
  return `${count}. Arrows show the direction. The widest line has ${formatPercent(routes[0].share)} of the people.`;
}

/**
 * Render the causes for which a camera can alert now.
 * @param {string[]} causes The status's `watched_causes`.
 * @param {{isLearning: boolean, isModelConverted: boolean}} modelState
 */
export function renderWatchedCauses(causes, { isLearning, isModelConverted }) {
  const items = causes.map((cause) => createElement("li", {}, createChip(formatCause(cause), "info")));
  return [
    causes.length > 0 && createElement("ul", { class: "chips" }, items),
    isLearning && createNote("Other behaviour is reported when the camera has finished learning."),
    isModelConverted && createNote(`“${formatCause("route")}” is off until the model is retrained.`),
  ];
}

/**
 * Render a camera's threshold, and the correction that it includes.
 * @param {string} threshold Each value is formatted, so that a slow decay does not render the view on every poll.
 * @param {string} calibratedThreshold
 * @param {string} correction
 */
export function renderThreshold(threshold, calibratedThreshold, correction) {
  if (Number(correction) === 0) return createNote(`It alerts at a score of ${threshold}, as calibrated.`);
  const summary = createElement("b", {}, `Threshold raised by ${correction}`);
  return [
    createElement("p", {}, summary, `, from ${calibratedThreshold} to ${threshold}.`),
    createNote("The camera alerted more often than its budget allows. The correction decays when it alerts less."),
    createNote("It does not apply to falls, zones or names that always alert."),
  ];
}

/**
 * Render a model's topics and the size of its training data.
 * @param {Record<string, number>} topicFractions
 * @param {number} personCount
 * @param {number} durationS
 */
export function renderTopics(topicFractions, personCount, durationS) {
  if (Object.keys(topicFractions).length === 0) {
    return createNote("Nothing yet. Its topics appear when it has finished learning.");
  }
  const trainingNote = createNote(`From ${formatPersonCount(personCount)} in ${formatDuration(durationS)}.`);
  return [trainingNote, renderTopicTable(topicFractions)];
}

function renderBudgetTable(budgets) {
  const columnTitles = [createElement("code", {}, "false_alerts_per_day"), "Kept", "Real", "Normal"];
  const rows = budgets.map((budget, index) => {
    const rowTitle = formatRate(budget.false_alerts_per_day) + (index === 0 ? " (now)" : "");
    return [rowTitle, String(budget.kept), String(budget.real), String(budget.normal)];
  });
  return createTable("numeric-table", columnTitles, rows);
}

/**
 * Render the last week's alert rate, and the effect of stricter false-alert budgets.
 * @param {object} week The API's `week`.
 */
export function renderWeeklyStatistics(week) {
  const { alerts: alertCount, watched_s: observedDurationS, alerts_per_day: alertsPerDay, budgets } = week;
  const rate = alertsPerDay != null && createElement("b", {}, `${formatRate(alertsPerDay)} a day: `);
  const observedDuration = formatDuration(observedDurationS);
  const totals = `${formatCount(alertCount, "alert")} about people in ${observedDuration} of watching.`;
  const summary = createElement("p", {}, rate, totals);
  if (budgets[0].kept === 0) return summary;
  const tableNote = createNote("The finished behaviour alerts that a stricter setting would have kept:");
  return [summary, tableNote, renderBudgetTable(budgets)];
}

function renderSuppression(cameraName, { alert_id: alertId, reason, start_utc: startUtc }) {
  const onDelete = catchErrors(async () => {
    await sendRequest("DELETE", `/api/lessons/${alertId}`, { camera: cameraName });
    showToast("Forgotten. The camera alerts on that again.");
  });
  const link = createElement("a", { href: `#alerts/${alertId}` }, capitalizeText(reason));
  const summary = createElement("div", {}, link, createNote(formatTime(startUtc)));
  return createElement("li", {}, summary, createButton("Forget", onDelete, { "aria-label": `Forget ${reason}` }));
}

/**
 * Render a camera's suppressions, each with a button that deletes it.
 * @param {string} cameraName
 * @param {object[]} suppressions The API's `lessons`.
 */
export function renderSuppressionList(cameraName, suppressions) {
  if (suppressions.length === 0) {
    return createNote("Mark an alert as normal, and the camera stops alerting on that behaviour in that place.");
  }
  const items = suppressions.map((suppression) => renderSuppression(cameraName, suppression));
  return createElement("ul", { class: "item-list" }, items);
}

/**
 * Render the buttons that start a snooze, or the one that ends it.
 * @param {string} cameraName
 * @param {string | null} snoozedUntilUtc
 */
export function renderSnoozeControls(cameraName, snoozedUntilUtc) {
  const description = snoozedUntilUtc
    ? `No alerts about people until ${formatTime(snoozedUntilUtc, { showSeconds: false })}.`
    : "Stop alerts about people for a while.";
  const choices = snoozedUntilUtc ? [END_SNOOZE_CHOICE] : SNOOZE_CHOICES;
  const buttons = choices.map(({ label, durationS }) => {
    const onClick = catchErrors(() =>
      sendRequest("PUT", "/api/snooze", { camera: cameraName }, { seconds: durationS }),
    );
    return createButton(label, onClick);
  });
  return [createNote(description), createContainer("button-row stretch", buttons)];
}

/** Return a click handler that posts to `path`. It ignores a double click's second click, which would revert it. */
function createRollbackHandler(path, parameters, successMessage, onChange) {
  return catchErrors(async (event) => {
    if (event.detail > 1) return;
    await sendRequest("POST", path, parameters);
    await onChange();
    showToast(successMessage);
  });
}

function renderSnapshot(cameraName, snapshot, onChange) {
  const createdTime = formatTime(snapshot.created_utc, { showSeconds: false });
  const expiryTime = formatTime(snapshot.expires_utc, { showSeconds: false });
  const title = `${OPERATION_LABELS[snapshot.operation]}, ${createdTime}`;
  const contents = `${snapshot.has_model ? "a model" : "no model"} and ${formatPersonCount(snapshot.people)}`;
  const summary = createElement("div", {}, title, createNote(`Before it: ${contents}. Kept until ${expiryTime}.`));
  const parameters = { camera: cameraName, snapshot: snapshot.id };
  const onUndo = createRollbackHandler(
    "/api/learned/undo",
    parameters,
    "The earlier learning state is back.",
    onChange,
  );
  return createElement("li", {}, summary, createButton("Undo", onUndo, { "aria-label": `Undo ${title}` }));
}

/**
 * Render the buttons that reset or restore a camera's learning state, and its snapshots.
 * @param {string} cameraName
 * @param {{isLearningEnabled: boolean, canRestore: boolean, snapshots: object[]}} learningState
 * @param {() => Promise<void>} onChange Called after each successful operation.
 */
export function renderLearningControls(cameraName, { isLearningEnabled, canRestore, snapshots }, onChange) {
  if (!isLearningEnabled) return createNote("Its model comes from the config file, so it cannot learn afresh.");
  const parameters = { camera: cameraName };
  const onReset = catchErrors(async () => {
    const question = `Forget what ${cameraName} has learned? Until it relearns, it reports only falls and sprints.`;
    if (!confirm(question)) return;
    await sendRequest("DELETE", "/api/learned", parameters);
    await onChange();
    showToast("It is learning afresh.");
  });
  const onRestore = createRollbackHandler("/api/learned/restore", parameters, "The earlier model is back.", onChange);
  const buttons = [
    createButton("Learn afresh", onReset),
    canRestore && createButton("Restore earlier model", onRestore),
  ];
  const snapshotItems = snapshots.map((snapshot) => renderSnapshot(cameraName, snapshot, onChange));
  const snapshotList = snapshots.length > 0 && createElement("ul", { class: "item-list" }, snapshotItems);
  return [createContainer("button-row", buttons), snapshotList];
}

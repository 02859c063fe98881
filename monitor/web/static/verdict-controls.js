// The buttons that set the selected alert's verdict, and the history for undoing verdicts.

import { sendRequest } from "./api.js";
import { createElement } from "./dom.js";
import { catchErrors, showToast } from "./toast.js";
import { createButton, createContainer } from "./widgets.js";

const MAX_UNDO_DEPTH = 100;

function describeSuppression({ teaches: isSuppressible, cause, can_silence_falls: canSilenceFalls }) {
  if (canSilenceFalls) return "Possible falls in this place still alert.";
  if (cause === "name") return "A name raised this alert. If it is the wrong one, give this alert another.";
  if (!isSuppressible) return "The verdict is recorded, but it does not change what the camera alerts on.";
  if (cause === "hour") return "The camera no longer expects that hour to be empty.";
  return "The camera no longer alerts on this behaviour in this place.";
}

function describeVerdict(alert, verdict) {
  if (verdict === "none") return "Verdict removed.";
  if (verdict === "real") return "Marked real. It is kept permanently.";
  return `Marked normal. ${describeSuppression(alert)}`;
}

function renderShortcutHint() {
  const renderKey = (key) => createElement("kbd", {}, key);
  const contents = [renderKey("J"), renderKey("K"), "older, newer", renderKey("U"), "undo"];
  return createElement("span", { class: "note shortcut-hint" }, contents);
}

/** Sets and undoes verdicts. The undo history includes previously selected alerts. */
export class VerdictControls {
  #onChange;
  #alert = null;
  /** Each entry has an alert as it was before a verdict, and the promise of the request that set that verdict. */
  #undoStack = [];
  #verdictButtons = [
    this.#createVerdictButton("normal", "This is normal", "N"),
    this.#createVerdictButton("real", "This is real", "R"),
  ];
  #silenceFallsButton = createButton(
    "Silence falls here",
    catchErrors(() => this.#toggleFallSilencing()),
    { hidden: true },
  );
  element = createContainer("verdict-controls", this.#verdictButtons, this.#silenceFallsButton, renderShortcutHint());

  /** @param {() => Promise<void>} onChange Called after each change of a verdict. */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** @param {object} alert The alert to which verdicts apply. */
  update(alert) {
    this.#alert = alert;
    this.#silenceFallsButton.hidden = !(alert.can_silence_falls && alert.verdict === "normal");
    this.#silenceFallsButton.textContent = alert.silences_falls ? "Alert on falls here again" : "Silence falls here";
    for (const button of this.#verdictButtons) button.ariaPressed = button.value === alert.verdict;
  }

  /** Ignore input until the next `update`, unless `alertId` is the current alert. */
  disableUnlessSelected(alertId) {
    if (alertId !== this.#alert?.id) this.#alert = null;
  }

  /** @param {"normal" | "real"} requestedVerdict It is set, or cleared if the alert already has it. */
  async toggleVerdict(requestedVerdict) {
    const alert = this.#alert;
    if (!alert) return;
    const verdict = alert.verdict === requestedVerdict ? "none" : requestedVerdict;
    const request = this.#saveVerdict(alert.id, verdict, false);
    this.#undoStack.push({ alert, request });
    if (this.#undoStack.length > MAX_UNDO_DEPTH) this.#undoStack.shift();
    await request;
    showToast(describeVerdict(alert, verdict), () => this.undoVerdict());
  }

  /** Revert the most recent `toggleVerdict` that has not been reverted. */
  async undoVerdict() {
    if (this.#undoStack.length === 0) return;
    const { alert, request } = this.#undoStack.pop();
    await request;
    await this.#saveVerdict(alert.id, alert.verdict, alert.silences_falls);
    showToast("Undone.");
  }

  #createVerdictButton(verdict, label, shortcutKey) {
    const contents = [label, createElement("kbd", { "aria-hidden": "true" }, shortcutKey)];
    const onClick = catchErrors(() => this.toggleVerdict(verdict));
    return createButton(contents, onClick, { class: verdict, value: verdict, "aria-keyshortcuts": shortcutKey });
  }

  async #saveVerdict(alertId, verdict, silenceFalls) {
    await sendRequest("PUT", `/api/alerts/${alertId}/verdict`, {}, { verdict, silence_falls: silenceFalls });
    await this.#onChange();
  }

  async #toggleFallSilencing() {
    if (!this.#alert) return;
    const { id, source, silences_falls: wasSilencing } = this.#alert;
    const warning = "A person who really falls there will raise no alert.";
    const question = `Stop fall alerts in this place on ${source}? ${warning}`;
    if (!wasSilencing && !confirm(question)) return;
    await this.#saveVerdict(id, "normal", !wasSilencing);
    showToast(wasSilencing ? "This alert no longer silences falls." : "Falls in this place no longer alert.");
  }
}

// Behaviour labels, which the API and the interface call names: assigning one to an alert, and setting its policy.

import { formatQuery, LatestResponseLoader, sendRequest } from "./api.js";
import { createElement, KeyedList, MemoizedView } from "./dom.js";
import { formatCount } from "./format.js";
import { catchErrors, showToast } from "./toast.js";
import { createButton, createCard, createContainer, createField, createNote, createOptions } from "./widgets.js";

const MAX_NAME_LENGTH = 40;
const SUGGESTION_LIST_ID = "label-suggestions";
/** The API expresses this policy as `never` with `silence_falls`. */
const SILENCE_FALLS_POLICY = "never_including_falls";
const POLICY_CHOICES = [
  ["usual", "Alert as usual"],
  ["always", "Always alert"],
  ["never", "Never alert"],
  [SILENCE_FALLS_POLICY, "Never, even for falls"],
];
const POLICY_DESCRIPTIONS = {
  usual: "The score decides, and an alert that matches carries the name.",
  always: "Whoever matches raises an alert, even if their score is low.",
  never: "Whoever matches raises no alert, unless they fall or score higher than its examples.",
  [SILENCE_FALLS_POLICY]: "Whoever matches raises no alert, even for a possible fall.",
};

function formatExampleCount({ examples: exampleCount, wanted: missingCount }) {
  const countText = formatCount(exampleCount, "example");
  return missingCount > 0 ? `${countText}; it needs ${missingCount} more before anything can match` : countText;
}

function renderSuggestions(labels) {
  return labels.map((label) => createElement("option", { value: label.name }));
}

/** The form that makes the selected alert an example of a label. */
export class LabelForm {
  #onChange;
  #alert = null;
  #loader = new LatestResponseLoader();
  #suggestionsView = new MemoizedView(createElement("datalist", { id: SUGGESTION_LIST_ID }), renderSuggestions);
  #nameInput;
  #unassignButton;

  /** @param {() => Promise<void>} onChange Called after a label is assigned or removed. */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#nameInput = createElement("input", {
      name: "name",
      list: SUGGESTION_LIST_ID,
      maxlength: MAX_NAME_LENGTH,
      required: true,
      autocomplete: "off",
      placeholder: "such as cyclist",
      onfocus: catchErrors(() => this.#loadSuggestions()),
    });
    const onUnassign = catchErrors(() => this.#unassignLabel());
    this.#unassignButton = createButton("Take back", onUnassign);
    this.element = createElement(
      "form",
      { class: "label-form", onsubmit: catchErrors((event) => this.#handleSubmit(event)) },
      createField("This is an example of", this.#nameInput),
      this.#suggestionsView.element,
      createElement("button", {}, "Name it"),
      this.#unassignButton,
    );
  }

  /** @param {object} alert The selected alert. Typed text is preserved unless the alert or its label has changed. */
  update(alert) {
    if (alert.id !== this.#alert?.id || alert.name !== this.#alert.name) this.#nameInput.value = alert.name ?? "";
    this.#alert = alert;
    this.element.hidden = alert.kind !== "behaviour" || !alert.has_movements;
    this.#unassignButton.hidden = !alert.is_example;
  }

  async #loadSuggestions() {
    const parameters = { camera: this.#alert.source };
    await this.#loader.load("/api/names", parameters, (labels) => this.#suggestionsView.update(labels));
  }

  async #handleSubmit(event) {
    event.preventDefault();
    const label = await sendRequest("PUT", `/api/alerts/${this.#alert.id}/name`, {}, { name: this.#nameInput.value });
    this.#nameInput.blur(); // Keyboard shortcuts are disabled while an input has focus.
    await this.#onChange();
    const matchingNote = label.wanted > 0 ? "" : " Later alerts like them carry the name.";
    showToast(`"${label.name}" has ${formatExampleCount(label)}.${matchingNote}`);
  }

  async #unassignLabel() {
    await sendRequest("DELETE", `/api/alerts/${this.#alert.id}/name`);
    await this.#onChange();
    showToast("It is no longer an example.");
  }
}

class LabelListItem {
  #queryParameters;
  #refreshList;
  #summary = createNote();
  #policySelect;
  #deleteButton;

  constructor(cameraName, labelName, refreshList) {
    this.#queryParameters = { camera: cameraName, name: labelName };
    this.#refreshList = refreshList;
    this.#policySelect = createElement(
      "select",
      { "aria-label": `Alerts on ${labelName}`, onchange: catchErrors(() => this.#savePolicy()) },
      createOptions(POLICY_CHOICES),
    );
    const onDelete = catchErrors(() => this.#deleteLabel());
    this.#deleteButton = createButton("Forget", onDelete, { "aria-label": `Forget ${labelName}` });
    const link = createElement("a", { href: `#alerts${formatQuery(this.#queryParameters)}` }, labelName);
    const controls = createContainer("button-row", this.#policySelect, this.#deleteButton);
    this.element = createElement("li", {}, createElement("div", {}, link, this.#summary), controls);
  }

  update(label) {
    const { examples: exampleCount, in_model: modelExampleCount } = label;
    const modelNote = modelExampleCount > 0 ? `, ${modelExampleCount} from its model` : "";
    this.#summary.textContent = formatExampleCount(label) + modelNote;
    this.#policySelect.value = label.silences_falls ? SILENCE_FALLS_POLICY : label.alert;
    this.#deleteButton.hidden = modelExampleCount > 0 && modelExampleCount === exampleCount;
  }

  async #savePolicy() {
    const { camera, name } = this.#queryParameters;
    const policy = this.#policySelect.value;
    const silenceFalls = policy === SILENCE_FALLS_POLICY;
    const warning = `A real fall that matches it will raise no alert anywhere on ${camera}.`;
    const question = `Stop fall alerts for "${name}"? ${warning}`;
    try {
      if (silenceFalls && !confirm(question)) return;
      const body = { alert: silenceFalls ? "never" : policy, silence_falls: silenceFalls };
      await sendRequest("PUT", "/api/names", this.#queryParameters, body);
    } finally {
      await this.#refreshList(); // After a cancellation or an error, this restores the previous selection.
    }
    showToast(POLICY_DESCRIPTIONS[policy]);
  }

  async #deleteLabel() {
    if (!confirm(`Forget the examples of "${this.#queryParameters.name}" that were given here?`)) return;
    await sendRequest("DELETE", "/api/names", this.#queryParameters);
    showToast("Forgotten.");
  }
}

/** The card that lists a camera's labels with their policies. */
export class LabelList {
  #cameraName;
  #loader = new LatestResponseLoader();
  #emptyNote = createNote("Give three alerts the same name, and later ones like them carry it.");
  #list = new KeyedList(
    createElement("ul", { class: "item-list label-list" }),
    (label) => label.name,
    (label) => new LabelListItem(this.#cameraName, label.name, () => this.refresh()),
  );
  element = createCard("Names", this.#emptyNote, this.#list.element);

  /** @param {string} cameraName */
  constructor(cameraName) {
    this.#cameraName = cameraName;
  }

  /** Reload the labels. */
  async refresh() {
    await this.#loader.load("/api/names", { camera: this.#cameraName }, (labels) => {
      this.#emptyNote.hidden = labels.length > 0;
      this.#list.element.hidden = labels.length === 0;
      this.#list.update(labels);
    });
  }
}

// The page with the filtered list of alerts and the detail of the selected one.

import { AlertDetail } from "./alert-detail.js";
import { AlertFilterForm, buildFilterParameters } from "./alert-filters.js";
import { AlertList } from "./alert-list.js";
import { buildMediaUrl, formatQuery, LatestResponseLoader } from "./api.js";
import { createElement, MemoizedView } from "./dom.js";
import { catchErrors } from "./toast.js";
import { createButton, createContainer, createNote } from "./widgets.js";

const PAGE_SIZE = 50;
const MAX_LISTED_ALERTS = 1000;

/** It must match the breakpoint in alerts.css. */
const twoColumnLayout = matchMedia("(min-width: 900px)");

function applyFilters(filters) {
  location.hash = `#alerts${formatQuery(filters)}`;
}

/** Implements `Page` of main.js, for `#alerts/ID?FILTERS`. */
export class AlertsPage {
  #alerts = [];
  #filters = {};
  #selectedId;
  #limit = PAGE_SIZE;
  #loader = new LatestResponseLoader();
  #filterForm = new AlertFilterForm(applyFilters);
  #list = new AlertList((alert) => this.#buildPageUrl(alert.id));
  #detail = new AlertDetail(() => this.refresh());
  #exportLink = createElement("a", { class: "button", download: "alerts.csv" }, "Export CSV");
  #backLink = createElement("a", { class: "back-link" }, "← All alerts");
  #paginationView = new MemoizedView(createContainer("pagination"), (hasMoreAlerts, isAtMaximum) =>
    this.#renderPagination(hasMoreAlerts, isAtMaximum),
  );
  #shortcuts = {
    j: () => this.#moveSelection(1),
    k: () => this.#moveSelection(-1),
    ...this.#detail.getShortcuts(),
  };
  #keyDownListener = catchErrors((event) => this.#handleKeyDown(event));

  constructor() {
    this.element = createContainer(
      "alerts-page",
      createContainer("heading-row", createElement("h1", {}, "Alerts"), this.#exportLink),
      this.#filterForm.element,
      createContainer("list-column", this.#list.element, this.#paginationView.element),
      createContainer("detail-column", this.#backLink, this.#detail.element),
    );
    addEventListener("keydown", this.#keyDownListener);
  }

  navigate(alertId, filters) {
    if (formatQuery(filters) !== formatQuery(this.#filters)) this.#limit = PAGE_SIZE;
    this.#selectedId = alertId;
    this.#filters = filters;
    this.#filterForm.setFilters(filters);
    this.#exportLink.href = buildMediaUrl("/api/alerts.csv", buildFilterParameters(filters));
    this.#backLink.href = this.#buildPageUrl(null);
    this.element.classList.toggle("has-selection", Boolean(alertId));
    if (alertId && !twoColumnLayout.matches) this.#backLink.focus();
    const refreshAndScroll = catchErrors(async () => {
      await this.refresh();
      this.#list.element.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    });
    refreshAndScroll();
  }

  update(cameras) {
    this.#filterForm.setCameraNames(cameras.map((camera) => camera.name));
  }

  async refresh() {
    const initialSelectedId = this.#selectedId;
    this.#detail.loadAlert(initialSelectedId);
    const parameters = { ...buildFilterParameters(this.#filters), limit: this.#limit };
    await this.#loader.load("/api/alerts", parameters, (alerts) => this.#showAlerts(alerts));
    if (this.#selectedId !== initialSelectedId) this.#detail.loadAlert(this.#selectedId);
  }

  getVisibleCameraNames() {
    return [];
  }

  dispose() {
    removeEventListener("keydown", this.#keyDownListener);
  }

  #buildPageUrl(alertId) {
    const path = alertId ? `#alerts/${alertId}` : "#alerts";
    return path + formatQuery(this.#filters);
  }

  #showAlerts(alerts) {
    this.#alerts = alerts;
    if (!this.#selectedId && twoColumnLayout.matches && alerts.length > 0) {
      this.#selectedId = alerts[0].id;
      history.replaceState(null, "", this.#buildPageUrl(this.#selectedId));
    }
    const emptyMessage = formatQuery(this.#filters) ? "No alert matches these filters." : "No alerts yet.";
    this.#list.update(alerts, emptyMessage, this.#selectedId);
    this.#paginationView.update(alerts.length >= this.#limit, alerts.length >= MAX_LISTED_ALERTS);
  }

  #renderPagination(hasMoreAlerts, isAtMaximum) {
    if (isAtMaximum)
      return createNote(`These are the newest ${MAX_LISTED_ALERTS}. Narrow the dates, or export them all.`);
    if (!hasMoreAlerts) return null;
    const loadNextPage = catchErrors(async () => {
      this.#limit += PAGE_SIZE;
      await this.refresh();
    });
    return createButton("Show older", loadNextPage);
  }

  #moveSelection(indexOffset) {
    const selectedIndex = this.#alerts.findIndex((alert) => alert.id === this.#selectedId);
    const nextAlert = this.#alerts[selectedIndex + indexOffset];
    if (nextAlert) location.hash = this.#buildPageUrl(nextAlert.id);
  }

  async #handleKeyDown(event) {
    const isEditing = event.target.matches("input, select");
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (isEditing || hasModifier || event.repeat) return;
    await this.#shortcuts[event.key.toLowerCase()]?.();
  }
}

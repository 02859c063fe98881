// The page with each day's near misses and silenced episodes.

import { buildMediaUrl, formatQuery, LatestResponseLoader } from "./api.js";
import { createElement, KeyedList, MemoizedView } from "./dom.js";
import { capitalizeText, formatCause, formatDay, formatDuration, formatPersonCount, formatTime } from "./format.js";
import { catchErrors } from "./toast.js";
import { createButton, createChip, createContainer, createField, createNote, createOptions } from "./widgets.js";

const PAGE_SIZE = 50;
const MAX_LISTED_NEAR_MISSES = 1000;
const KIND_CHOICES = [
  ["", "Any"],
  ["near_miss", "Under the threshold"],
  ["silenced", "Silenced by a name"],
];
const DESCRIPTION =
  "Each day's ten highest episodes under a camera's threshold, and the ten highest that a name silenced. " +
  "They are never delivered, and are kept for up to 7 days.";

function renderSnapshot(snapshotPath, reason) {
  if (!snapshotPath) return createElement("span", {}, "No image");
  const url = buildMediaUrl(snapshotPath);
  const image = createElement("img", { src: url, alt: `Open the snapshot: ${reason}`, loading: "lazy" });
  return createElement("a", { href: url, target: "_blank", rel: "noreferrer" }, image);
}

function renderSummary(nearMiss) {
  const { source: cameraName, start_utc: startUtc, score, threshold } = nearMiss;
  const cameraLink = createElement("a", { href: `#camera${formatQuery({ name: cameraName })}` }, cameraName);
  const time = createElement("time", { datetime: startUtc }, formatTime(startUtc));
  const durationS = nearMiss.end_s - nearMiss.start_s;
  const duration = durationS >= 1 && createElement("span", {}, `lasted ${formatDuration(durationS)}`);
  const personCount = nearMiss.people > 1 && createElement("span", {}, formatPersonCount(nearMiss.people));
  const scoreText = createElement("span", {}, `Score ${score.toFixed(1)}, alerts at ${threshold.toFixed(1)}`);
  const silencedChip = nearMiss.kind === "silenced" && createChip(`Silenced: ${nearMiss.name}`, "info label-chip");
  return [
    createElement("h3", {}, capitalizeText(nearMiss.reason)),
    createElement("p", { class: "metadata" }, cameraLink, time, duration, personCount),
    createElement("p", { class: "metadata" }, createChip(formatCause(nearMiss.cause)), scoreText, silencedChip),
  ];
}

class NearMissCard {
  #snapshotView = new MemoizedView(createContainer("near-miss-snapshot"), renderSnapshot);
  #summaryView = new MemoizedView(createContainer("near-miss-summary"), renderSummary);
  element = createElement("li", { class: "card near-miss" }, this.#snapshotView.element, this.#summaryView.element);

  update(nearMiss) {
    this.#snapshotView.update(nearMiss.snapshot, nearMiss.reason);
    // The current date is an input because `formatTime` omits it.
    this.#summaryView.update(nearMiss, new Date().toDateString());
  }
}

class DaySection {
  #heading = createElement("h2");
  #cards = new KeyedList(
    createElement("ul", { class: "near-miss-grid" }),
    (nearMiss) => nearMiss.id,
    () => new NearMissCard(),
  );
  element = createElement("section", { class: "stack" }, this.#heading, this.#cards.element);

  update([day, nearMisses]) {
    this.#heading.textContent = formatDay(day);
    this.#cards.update(nearMisses);
  }
}

function renderCameraOptions(cameraNames) {
  return createOptions([["", "All"], ...cameraNames.map((name) => [name, name])]);
}

function renderEmptyMessage(isEnabled, hasFilters) {
  if (!isEnabled) {
    const setting = createElement("code", {}, "retention.near_misses");
    return createElement("span", {}, "Near misses are switched off by ", setting, " in the config file.");
  }
  return hasFilters ? "No near miss matches these filters." : "No near misses yet.";
}

/** Implements `Page` of main.js, for `#near-misses?camera=NAME&kind=KIND`. */
export class NearMissesPage {
  #filters = {};
  #cameraNames = [];
  #limit = PAGE_SIZE;
  #loader = new LatestResponseLoader();
  #cameraSelectView = new MemoizedView(createElement("select", { name: "camera" }), renderCameraOptions);
  #kindSelect = createElement("select", { name: "kind" }, createOptions(KIND_CHOICES));
  #days = new KeyedList(
    createContainer("near-miss-days"),
    ([day]) => day,
    () => new DaySection(),
  );
  #emptyView = new MemoizedView(
    createElement("p", { class: "card note empty-state", hidden: true }),
    renderEmptyMessage,
  );
  #paginationView = new MemoizedView(createContainer("pagination"), (hasMoreNearMisses, isAtMaximum) =>
    this.#renderPagination(hasMoreNearMisses, isAtMaximum),
  );

  constructor() {
    const applyFilters = ({ currentTarget: form }) => {
      location.hash = `#near-misses${formatQuery(Object.fromEntries(new FormData(form)))}`;
    };
    const filterForm = createElement(
      "form",
      { class: "near-miss-filters", "aria-label": "Filters", onchange: applyFilters },
      createField("Camera", this.#cameraSelectView.element),
      createField("Kind", this.#kindSelect),
    );
    this.element = createElement(
      "div",
      {},
      createContainer("heading-row", createElement("h1", {}, "Near misses")),
      createNote(DESCRIPTION),
      filterForm,
      this.#days.element,
      this.#emptyView.element,
      this.#paginationView.element,
    );
  }

  navigate(_id, { camera, kind }) {
    const isKnownKind = KIND_CHOICES.some(([value]) => value === kind);
    this.#filters = { camera, kind: isKnownKind ? kind : "" };
    this.#limit = PAGE_SIZE;
    this.#kindSelect.value = this.#filters.kind;
    this.#updateCameraSelect();
    const refreshPage = catchErrors(() => this.refresh());
    refreshPage();
  }

  update(cameras) {
    const cameraNames = cameras.map((camera) => camera.name);
    if (JSON.stringify(cameraNames) === JSON.stringify(this.#cameraNames)) return;
    this.#cameraNames = cameraNames;
    this.#updateCameraSelect();
  }

  async refresh() {
    const parameters = { ...this.#filters, limit: this.#limit };
    await this.#loader.load("/api/near-misses", parameters, (page) => this.#showNearMisses(page));
  }

  getVisibleCameraNames() {
    return [];
  }

  /** The selected camera is always an option, even if it is no longer configured. */
  #updateCameraSelect() {
    const selectedName = this.#filters.camera ?? "";
    this.#cameraSelectView.update([...new Set([...this.#cameraNames, selectedName])].filter(Boolean));
    this.#cameraSelectView.element.value = selectedName;
  }

  #showNearMisses({ enabled: isEnabled, near_misses: nearMisses }) {
    this.#days.update([...Map.groupBy(nearMisses, (nearMiss) => nearMiss.day)]);
    this.#emptyView.update(isEnabled, Boolean(formatQuery(this.#filters)));
    this.#emptyView.element.hidden = nearMisses.length > 0;
    this.#paginationView.update(nearMisses.length >= this.#limit, nearMisses.length >= MAX_LISTED_NEAR_MISSES);
  }

  #renderPagination(hasMoreNearMisses, isAtMaximum) {
    if (isAtMaximum) return createNote(`These are the first ${MAX_LISTED_NEAR_MISSES}. Choose a camera for the rest.`);
    if (!hasMoreNearMisses) return null;
    const loadNextPage = catchErrors(async () => {
      this.#limit += PAGE_SIZE;
      await this.refresh();
    });
    return createButton("Show more", loadNextPage);
  }
}

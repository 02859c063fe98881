// The search for tracks that are similar to an alert's. Each result is drawn as a path over that alert's snapshot.

import { buildMediaUrl, LatestResponseLoader } from "./api.js";
import { createElement, createSvgElement, setChildren } from "./dom.js";
import { formatCount, formatElapsedTime, formatPercent, formatTime } from "./format.js";
import { createOverlay, formatPoints } from "./overlay.js";
import { catchErrors } from "./toast.js";
import { createButton, createChip, createContainer, createNote } from "./widgets.js";

function renderPathPreview(points, snapshotPath) {
  const line = createSvgElement("polyline", { points: formatPoints(points) });
  // A zero-length line with round caps stays circular when the overlay is stretched, which a circle does not.
  const lastPoint = points.at(-1);
  const endMarker = createSvgElement("polyline", { class: "end-point", points: formatPoints([lastPoint, lastPoint]) });
  const overlay = createOverlay("track-path", line, endMarker);
  if (!snapshotPath) return createContainer("track-preview no-image", overlay);
  return createContainer("track-preview", createElement("img", { src: buildMediaUrl(snapshotPath), alt: "" }), overlay);
}

function renderAlertChip(track) {
  if (track.name) return createChip(track.name, "info label-chip");
  return track.alert_id ? createChip("Alert", "warning") : null;
}

function renderTrack(track, snapshotPath) {
  const time = createElement("time", { datetime: track.start_utc }, formatTime(track.start_utc));
  const title = track.alert_id ? createElement("a", { href: `#alerts/${track.alert_id}` }, time) : time;
  const similarity = Math.max(track.likeness, 0);
  const summary = `${formatPercent(similarity)} alike, ${formatElapsedTime(track.start_utc, track.end_utc)}`;
  const metadata = createElement("span", { class: "metadata" }, summary, renderAlertChip(track));
  return createElement("li", {}, renderPathPreview(track.path, snapshotPath), title, metadata);
}

function renderResults({ searched: searchedCount, tracks }, snapshotPath) {
  if (tracks.length === 0) return createNote("This camera has stored no other track yet.");
  const items = tracks.map((track) => renderTrack(track, snapshotPath));
  return [
    createNote(`The closest of ${formatCount(searchedCount, "track")} on this camera. A dot is where one ended.`),
    createElement("ul", {}, items),
  ];
}

/** The caller positions its two elements, `searchButton` and `resultsSection`. */
export class SimilarTrackSearch {
  #alert = null;
  #loader = new LatestResponseLoader();

  searchButton = createButton(
    "Find similar",
    catchErrors(() => this.#searchTracks()),
  );
  resultsSection = createElement("section", {
    class: "similar-tracks",
    hidden: true,
    tabindex: -1,
    "aria-label": "Similar tracks",
  });

  /** @param {object} alert The selected alert. The results for any other alert are hidden. */
  update(alert) {
    if (alert.id !== this.#alert?.id) this.resultsSection.hidden = true;
    this.#alert = alert;
    this.searchButton.hidden = !alert.has_movements;
  }

  async #searchTracks() {
    const { id, snapshot: snapshotPath } = this.#alert;
    await this.#loader.load(`/api/alerts/${id}/similar`, {}, (results) => {
      if (id !== this.#alert.id) return;
      setChildren(this.resultsSection, createElement("h3", {}, "Similar tracks"), renderResults(results, snapshotPath));
      this.resultsSection.hidden = false;
      this.resultsSection.focus();
    });
  }
}

// Entry point: routes by the URL fragment, and polls the daemon for the current page.

import { AlertsPage } from "./alerts-page.js";
import { getJson, SignInError } from "./api.js";
import { CameraPage } from "./camera-page.js";
import { CamerasPage } from "./cameras-page.js";
import { setChildren } from "./dom.js";
import { NearMissesPage } from "./near-misses-page.js";
import { addSessionListener, consumeSecret, renewSession } from "./session.js";

/**
 * @typedef {object} Page
 * @property {HTMLElement} element The page's root.
 * @property {(cameras: object[], previewFrames: object) => void} update Called after each poll.
 * @property {() => Promise<void>} refresh Called when any alert or near miss has changed.
 * @property {() => string[]} getVisibleCameraNames The cameras for which the page needs preview frames.
 * @property {(id: string | undefined, parameters: object) => void} [navigate] Applies a new URL. A page without this
 *   method is recreated instead.
 * @property {() => void} [dispose] Called before the page is removed.
 */

const PREVIEW_POLL_INTERVAL_MS = 150;
const EXTRA_INTERVAL_PER_FRAME_MS = 30;
const IDLE_POLL_INTERVAL_MS = 1000;
const PAGE_CLASSES = new Map([
  ["cameras", CamerasPage],
  ["camera", CameraPage],
  ["alerts", AlertsPage],
  ["near-misses", NearMissesPage],
]);

const viewerId = Math.random().toString(36).slice(2);
const mainElement = document.querySelector("main");
const connectionErrorElement = document.getElementById("connection-error");

/** @type {Page | null} */
let currentPage = null;
let lastCameraStatuses = null;
let lastAlertRevision = null;
/** The serial number of the last preview frame received, by camera name. */
let lastFrameSerials = new Map();
let interruptSleep = null;
let isRunning = false;

function resetPollState() {
  lastAlertRevision = null;
  lastFrameSerials = new Map();
}

function setConnectionError(message) {
  connectionErrorElement.textContent = message;
  document.body.classList.toggle("disconnected", Boolean(message));
}

function mountPage(PageClass, parameters) {
  currentPage?.dispose?.();
  currentPage = new PageClass(parameters);
  resetPollState();
  setChildren(mainElement, currentPage.element);
  if (lastCameraStatuses) currentPage.update(lastCameraStatuses, {});
}

/** Show the page for a fragment of the form `#PAGE/ID?PARAMETERS`. */
function applyRoute({ moveFocus }) {
  const [path, queryString] = location.hash.slice(1).split("?");
  const [pageName, id] = path.split("/");
  const parameters = Object.fromEntries(new URLSearchParams(queryString));
  const PageClass = PAGE_CLASSES.get(pageName) ?? CamerasPage;
  if (!(currentPage instanceof PageClass) || !currentPage.navigate) {
    mountPage(PageClass, parameters);
    if (moveFocus) mainElement.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  currentPage.navigate?.(id, parameters);
  document.title = `${mainElement.querySelector("h1").textContent} - slda-monitor`;
  const activeHash = PageClass === CamerasPage || PageClass === CameraPage ? "#cameras" : `#${pageName}`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === activeHash ? "page" : null;
  }
}

/** Fetch the cameras' status and the visible cameras' frames. Returns the delay until the next poll, in ms. */
async function pollDaemon() {
  const page = currentPage;
  const previousSerials = lastFrameSerials;
  const cameraNames = page.getVisibleCameraNames();
  // A camera that has just become visible may have an older frame than the others, which is still needed.
  const hasNewCamera = cameraNames.some((name) => !previousSerials.has(name));
  const after = hasNewCamera ? 0 : Math.max(0, ...previousSerials.values());
  const liveUpdate = await getJson("/api/live", { camera: cameraNames, viewer: viewerId, after });
  const { cameras, revision, sights: previewFrames } = liveUpdate;
  lastCameraStatuses = cameras;
  if (page !== currentPage) return PREVIEW_POLL_INTERVAL_MS;

  lastFrameSerials = new Map(cameraNames.map((name) => [name, previousSerials.get(name) ?? 0]));
  for (const [name, frame] of Object.entries(previewFrames)) lastFrameSerials.set(name, frame.serial);
  page.update(cameras, previewFrames);
  if (revision !== lastAlertRevision) {
    lastAlertRevision = revision;
    await page.refresh();
  }
  if (currentPage.getVisibleCameraNames().length === 0) return IDLE_POLL_INTERVAL_MS;
  return PREVIEW_POLL_INTERVAL_MS + EXTRA_INTERVAL_PER_FRAME_MS * Object.keys(previewFrames).length;
}

/** Resolve after `durationMs`, or when `interruptSleep` is called. */
function sleepInterruptibly(durationMs) {
  return new Promise((resolve) => {
    interruptSleep = resolve;
    setTimeout(resolve, durationMs);
  });
}

async function pollUntilSignedOut() {
  while (true) {
    let delayMs = IDLE_POLL_INTERVAL_MS;
    try {
      if (!document.hidden) delayMs = await pollDaemon();
      setConnectionError("");
    } catch (error) {
      if (error instanceof SignInError) return;
      setConnectionError(`${error.message} What you see may be out of date.`);
      resetPollState(); // A restart of the daemon resets the revision and the serial numbers.
    }
    await sleepInterruptibly(delayMs);
  }
}

function showSignInPage() {
  currentPage?.dispose?.();
  currentPage = null;
  lastCameraStatuses = null;
  setConnectionError("");
  document.title = "Sign in - slda-monitor";
  const template = document.getElementById("sign-in");
  setChildren(mainElement, template.content.firstElementChild.cloneNode(true));
}

/** Show the dashboard for as long as the session is valid, and then the sign-in page. */
async function startDashboard() {
  if (isRunning) return;
  isRunning = true;
  if (await renewSession()) {
    applyRoute({ moveFocus: false });
    await pollUntilSignedOut();
  }
  showSignInPage();
  isRunning = false;
}

addEventListener("hashchange", () => {
  if (consumeSecret()) startDashboard();
  if (currentPage) applyRoute({ moveFocus: true });
  interruptSleep?.();
});
addSessionListener(startDashboard);
consumeSecret();
startDashboard();

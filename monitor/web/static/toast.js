// Temporary notifications of an action's result.

import { createElement, setChildren } from "./dom.js";
import { createButton } from "./widgets.js";

const DISPLAY_DURATION_MS = 8000;

const toastElement = document.getElementById("toast");
let hideTimerId;

function hideUnlessFocused() {
  if (!toastElement.contains(document.activeElement)) toastElement.replaceChildren();
}

/**
 * Show `message` in place of the current toast.
 * @param {string} message
 * @param {(() => Promise<void>) | null} [onUndo] If given, the toast has an Undo button that calls it.
 */
export function showToast(message, onUndo = null) {
  const undoButton = onUndo && createButton("Undo", catchErrors(onUndo));
  setChildren(toastElement, createElement("span", {}, message), undoButton);
  clearTimeout(hideTimerId);
  hideTimerId = setTimeout(hideUnlessFocused, DISPLAY_DURATION_MS);
}

/**
 * Wrap an event handler so that its error is shown in a toast.
 * @param {(...args: any[]) => any} handler
 * @returns {(...args: any[]) => Promise<void>}
 */
export function catchErrors(handler) {
  return async (...args) => {
    try {
      await handler(...args);
    } catch (error) {
      showToast(error.message);
    }
  };
}

// The client for the daemon's API. URLs are relative, so the dashboard also works under a reverse proxy's path prefix.

import { getMediaToken, getSessionHeaders, renewSession, requiresSignIn } from "./session.js";

const REQUEST_TIMEOUT_MS = 30_000;

/** The session is missing or has expired. */
export class SignInError extends Error {}

/**
 * Encode query parameters. An array becomes a repeated parameter, and null and empty values are omitted.
 * @param {object} parameters
 * @returns {string} The query with its leading "?", or an empty string.
 */
export function formatQuery(parameters) {
  const searchParams = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) {
      if (value != null && value !== "") searchParams.append(name, value);
    }
  }
  const query = searchParams.toString();
  return query ? `?${query}` : "";
}

function buildUrl(path, parameters) {
  return new URL(`.${path}${formatQuery(parameters)}`, location.origin + location.pathname).href;
}

/**
 * Return the URL of a snapshot, clip or download. It includes the media token, because an element cannot send a header.
 * @param {string} path
 * @param {object} [parameters] Query parameters.
 * @returns {string}
 */
export function buildMediaUrl(path, parameters = {}) {
  return buildUrl(path, { ...parameters, media_token: getMediaToken() });
}

/**
 * Send an authenticated request.
 * @param {string} method
 * @param {string} path
 * @param {object} [parameters] Query parameters.
 * @param {object} [body] Sent as JSON.
 * @returns {Promise<any>} The decoded response body, or null if there is none.
 * @throws {Error} With a message for the user.
 */
export async function sendRequest(method, path, parameters = {}, body = undefined) {
  await renewSession();
  const headers = getSessionHeaders();
  if (body) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(buildUrl(path, parameters), {
      method,
      headers,
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
  } catch {
    throw new Error("The monitor does not answer.");
  }
  if (requiresSignIn(response)) throw new SignInError("The session has expired. Sign in again.");
  const responseBody = await response.json().catch(() => null);
  if (!response.ok) throw new Error(responseBody?.detail ?? `The monitor answered with error ${response.status}.`);
  return responseBody;
}

/**
 * Send a GET request with `sendRequest`.
 * @param {string} path
 * @param {object} [parameters] Query parameters.
 * @returns {Promise<any>}
 */
export function getJson(path, parameters = {}) {
  return sendRequest("GET", path, parameters);
}

/** Loads one resource repeatedly, and discards the response to any request that a later one has superseded. */
export class LatestResponseLoader {
  #requestCount = 0;

  /**
   * @param {string} path
   * @param {object} parameters Query parameters.
   * @param {(responseBody: any) => void} onResponse Called only if no later request has started.
   */
  async load(path, parameters, onResponse) {
    this.#requestCount += 1;
    const requestNumber = this.#requestCount;
    const responseBody = await getJson(path, parameters);
    if (requestNumber === this.#requestCount) onResponse(responseBody);
  }
}

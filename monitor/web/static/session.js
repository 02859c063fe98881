// Exchange the secret of a sign-in link for tokens, and store them. web/sessions.py says why they are not cookies.

const STORAGE_KEY = `slda-monitor-session:${location.pathname}`;
const SECRET_PREFIX = "#secret=";
const RENEWAL_INTERVAL_MS = 3_600_000;
const REQUEST_TIMEOUT_MS = 30_000;

let tokens = loadTokens();
let secret = null;
let renewedAtMs = 0;

function loadTokens() {
  try {
    return JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? {};
  } catch {
    return {};
  }
}

function saveTokens() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(tokens));
  } catch {
    // Storage is disabled, so the session ends with this page.
  }
}

/** @returns {string | null | undefined} The token that authorises snapshots, clips and the CSV export. */
export function getMediaToken() {
  return tokens.media_token;
}

/** @returns {Record<string, string>} A new object with the headers that authenticate a request. */
export function getSessionHeaders() {
  return tokens.session_token ? { "X-Session-Token": tokens.session_token } : {};
}

/**
 * @param {Response} response
 * @returns {boolean} Whether the sign-in link is needed. A configured password has a Basic challenge instead.
 */
export function requiresSignIn(response) {
  const challenge = response.headers.get("WWW-Authenticate") ?? "";
  return response.status === 401 && challenge.startsWith("Bearer");
}

/**
 * Remove the secret from the address bar, and keep it for `renewSession`.
 * @returns {boolean} Whether the URL had a secret.
 */
export function consumeSecret() {
  if (!location.hash.startsWith(SECRET_PREFIX)) return false;
  secret = encodeURIComponent(location.hash.slice(SECRET_PREFIX.length));
  renewedAtMs = 0;
  history.replaceState(null, "", location.origin + location.pathname);
  return true;
}

/**
 * Request new tokens if `RENEWAL_INTERVAL_MS` has elapsed.
 * @returns {Promise<boolean>} False if the user has to sign in. Other failures are retried on the next call.
 */
export async function renewSession() {
  if (Math.abs(Date.now() - renewedAtMs) < RENEWAL_INTERVAL_MS) return true;
  const headers = getSessionHeaders();
  if (secret) headers["X-Dashboard-Secret"] = secret;
  try {
    const response = await fetch(new URL("./api/session", location.origin + location.pathname), {
      method: "POST",
      headers,
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    if (!response.ok) return !requiresSignIn(response);
    tokens = await response.json();
    secret = null;
    renewedAtMs = Date.now();
    saveTokens();
  } catch {
    // The next API request reports that the server is unreachable.
  }
  return true;
}

/** @param {() => void} listener Called when another tab stores tokens. */
export function addSessionListener(listener) {
  addEventListener("storage", (event) => {
    if (event.key !== STORAGE_KEY) return;
    tokens = loadTokens();
    listener();
  });
}

// Formats text, numbers and times for display.

const MINUTE_S = 60;
const HOUR_S = 3600;
const DAY_S = 86_400;
const CAUSE_LABELS = new Map([
  ["posture", "Possible fall"],
  ["pace", "Too fast"],
  ["place", "Unusual place"],
  ["way", "Wrong way"],
  ["route", "Unusual route"],
  ["limbs", "Unusual motion or shape"],
  ["loitering", "Loitering"],
  ["pacing", "Pacing"],
  ["mix", "Unusual mix of actions"],
  ["order", "Unusual order"],
  ["name", "Named behaviour"],
]);

/** @param {string} text */
export function capitalizeText(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} cause The `cause` of a behaviour alert. */
export function formatCause(cause) {
  return CAUSE_LABELS.get(cause) ?? capitalizeText(cause);
}

/** @param {string} day An ISO 8601 date. It is not converted to the browser's time zone. */
export function formatDay(day) {
  return new Date(`${day}T00:00`).toLocaleDateString([], { weekday: "long", month: "long", day: "numeric" });
}

/** @param {number} fraction From 0 to 1. A positive value is never shown as "0%". */
export function formatPercent(fraction) {
  const percent = Math.round(100 * fraction);
  return fraction > 0 && percent === 0 ? "<1%" : `${percent}%`;
}

/** @param {number} ratePerDay Rounded to two significant digits. */
export function formatRate(ratePerDay) {
  return ratePerDay.toLocaleString([], { maximumSignificantDigits: 2 });
}

/**
 * Format a count with its noun, such as "1 alert" or "3 alerts".
 * @param {number} count
 * @param {string} singular
 * @param {string} [plural]
 */
export function formatCount(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString()} ${count === 1 ? singular : plural}`;
}

/** @param {number} personCount */
export function formatPersonCount(personCount) {
  return formatCount(personCount, "person", "people");
}

/** @param {number} durationS Rounded to whole seconds, minutes, hours or days. */
export function formatDuration(durationS) {
  if (durationS < 90) return `${Math.round(durationS)} s`;
  if (durationS < 90 * MINUTE_S) return `${Math.round(durationS / MINUTE_S)} min`;
  if (durationS < 48 * HOUR_S) return `${Math.round(durationS / HOUR_S)} h`;
  return `${Math.round(durationS / DAY_S)} days`;
}

/**
 * Format the duration between two ISO 8601 timestamps.
 * @param {string} startUtc
 * @param {string} endUtc
 */
export function formatElapsedTime(startUtc, endUtc) {
  return formatDuration((new Date(endUtc) - new Date(startUtc)) / 1000);
}

/**
 * Format a time in the browser's time zone. The date is omitted if it is today.
 * @param {string} timestampUtc ISO 8601.
 * @param {{showSeconds?: boolean}} [options]
 */
export function formatTime(timestampUtc, { showSeconds = true } = {}) {
  const time = new Date(timestampUtc);
  const isToday = time.toDateString() === new Date().toDateString();
  const dateOptions = isToday ? {} : { month: "short", day: "numeric" };
  const timeOptions = { hour: "numeric", minute: "2-digit", second: showSeconds ? "2-digit" : undefined };
  return time.toLocaleString([], { ...dateOptions, ...timeOptions });
}

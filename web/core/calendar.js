// Days and months as the store counts them, whatever zone the browser is in.
import {serverNow} from './api.js';
import {session} from './session.js';

export const DAY_MS = 86400000;

/** @param {number} ms */
export const dayAt = (ms) => new Date(ms).toISOString().slice(0, 10);

/** The time on the store's wall clock, which the API reads as such. */
export function now() {
  // Every time from the API ends with the store's offset.
  const offset = /(Z|[+-]\d\d:\d\d)$/.exec(session.self.created)?.[0];
  const offsetMs = -Date.parse(`1970-01-01T00:00:00${offset}`);
  return new Date(serverNow() + offsetMs).toISOString().slice(0, 19);
}

export const today = () => now().slice(0, 10);

/** A time's place on a chart's axis, by the store's wall clock. @param {string} time */
export const wallMs = (time) => Date.parse(time.length > 10 ? `${time.slice(0, 19)}Z` : time);

/** @param {string} day @param {number} days */
export const addDays = (day, days) => dayAt(Date.parse(day) + days * DAY_MS);

/** A day that the month lacks becomes its last. @param {string} day @param {number} months */
export function addMonths(day, months) {
  const [year, month, date] = day.split('-').map(Number);
  const sameDate = Date.UTC(year, month - 1 + months, date);
  return dayAt(Math.min(sameDate, Date.UTC(year, month + months, 0)));
}

// Places are fragments that hold only handles and choices, never what identifies a person.
import {queryString} from './api.js';

let visit = new AbortController();

/** @returns {Place} */
export function currentPlace() {
  const [path, query] = location.hash.split('?');
  // A part goes into the API's paths, so it is never more than one plain word.
  const [, page = '', part = ''] = /^#\/(\w+)(?:\/(\w+))?$/.exec(path) ?? [];
  return {page, part, query: Object.fromEntries(new URLSearchParams(query))};
}

/** @param {string} path @param {Params} [query] */
export const href = (path, query = {}) => `#/${path}${queryString(query)}`;

/** The present place, with other choices. @param {Params} changes */
export function hrefWith(changes) {
  const {page, part, query} = currentPlace();
  return href(part ? `${page}/${part}` : page, {...query, ...changes});
}

export const redraw = () => dispatchEvent(new HashChangeEvent('hashchange'));

/** @param {string} target */
export function go(target) {
  if (location.hash === target) redraw();
  else location.hash = target;
}

export function leavePage() {
  visit.abort();
  visit = new AbortController();
}

/** Aborted when the reader leaves the page that is now shown. */
export const pageSignal = () => visit.signal;

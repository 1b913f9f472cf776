// What the tab remembers: its sign-in and unsaved forms. Nothing here outlives the tab.

const IDLE_MS = 30 * 60 * 1000;

/** @type {Map<string, Row>} */
const drafts = new Map();

/** @param {string} key @returns {any} */
const recall = (key) => JSON.parse(sessionStorage.getItem(key) ?? 'null');

/** @param {string} key @param {unknown} value */
const keep = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

/** @returns {{token: string, fromLink: boolean} | null} */
export const credentials = () => recall('credentials');

/** @param {string} token @param {boolean} fromLink */
export function keepCredentials(token, fromLink) {
  keep('credentials', {token, fromLink});
  noteActivity();
}

export const noteActivity = () => keep('active', Date.now());

/** The time is stored, so a tab that the browser restores next morning is idle too. */
export const isIdle = () => credentials() !== null && Date.now() - recall('active') > IDLE_MS;

/** Empties storage. Drafts stay in memory, for whoever next signs in with the same token. */
export const forgetCredentials = () => sessionStorage.clear();

/** @param {string} key @returns {Row | null} */
export const draft = (key) => drafts.get(key) ?? recall(`draft ${key}`);

/** @param {string} key @param {Row} values */
export function keepDraft(key, values) {
  drafts.set(key, values);
  keep(`draft ${key}`, values);
}

/** @param {string} key */
export function dropDraft(key) {
  drafts.delete(key);
  sessionStorage.removeItem(`draft ${key}`);
}

export const hasDrafts = () =>
  drafts.size > 0 || Object.keys(sessionStorage).some((key) => key.startsWith('draft '));

export const dropDrafts = () => drafts.clear();

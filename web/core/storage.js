// What the tab remembers: its sign-in, unsaved forms and previews of imports. Nothing here outlives the tab.

const IDLE_SECONDS = 30 * 60;

/** @param {string} key @returns {any} */
const recall = (key) => JSON.parse(sessionStorage.getItem(key) ?? 'null');

/** @param {string} key @param {unknown} value */
const keep = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

/** @type {Map<string, Row>} */
const drafts = new Map(recall('drafts'));

/** @returns {{token: string, fromLink: boolean} | null} */
export const credentials = () => recall('credentials');

/** @param {string} token @param {boolean} fromLink */
export function keepCredentials(token, fromLink) {
  keep('credentials', {token, fromLink});
  noteActivity();
}

export const noteActivity = () => keep('active', Date.now());

/** The time is stored, so a tab that the browser restores next morning is idle too. */
export const isIdle = (seconds = IDLE_SECONDS) =>
  credentials() !== null && Date.now() - recall('active') > 1000 * seconds;

/** Empties storage. Drafts stay in memory, for whoever next signs in with the same token. */
export const forgetCredentials = () => sessionStorage.clear();

/** @param {string} key */
export const draft = (key) => drafts.get(key);

/** @param {string} key @param {Row} values */
export function keepDraft(key, values) {
  drafts.set(key, values);
  keep('drafts', [...drafts]);
}

/** @param {string} key */
export function dropDraft(key) {
  drafts.delete(key);
  keep('drafts', [...drafts]);
}

/** The numbers of the imports that this tab has uploaded and not yet run. @returns {number[]} */
export const previews = () => recall('previews') ?? [];

/** @param {number[]} numbers */
export const keepPreviews = (numbers) => keep('previews', numbers);

export const hasDrafts = () => drafts.size > 0;

export const dropDrafts = () => drafts.clear();

// Chinese or English. Each text stands beside its translation, so neither can be missing.

/** @type {'zh' | 'en'} */
export let language = localStorage.getItem('language') === 'en' ? 'en' : 'zh';

export function switchLanguage() {
  language = language === 'zh' ? 'en' : 'zh';
  localStorage.setItem('language', language);
}

/** @param {string} zh @param {string} en */
export const t = (zh, en) => (language === 'zh' ? zh : en);

/** @param {Labelled} thing */
export const label = (thing) => thing[language];

/**
 * The text for one of the API's words, or the word itself if it is new.
 * @param {Record<string, string[]>} texts Chinese, then English
 * @param {string} word
 */
export function say(texts, word) {
  return Object.hasOwn(texts, word) ? t(texts[word][0], texts[word][1]) : word;
}

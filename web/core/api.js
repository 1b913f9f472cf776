// Requests to the public API. Nothing else in the console touches the network.
import {language, t} from './language.js';
import {credentials} from './storage.js';

const PATIENCE_MS = 40000; // a little over the server's own limit for a query

/** An RFC 9457 problem. Status 0 means that no answer came. */
export class Problem extends Error {
  /** @param {number} status @param {Row} body */
  constructor(status, body) {
    super(body.detail);
    this.status = status;
    this.body = body;
    /** @type {Finding[]} */
    this.findings = body.errors ?? [];
  }
}

/** What went wrong, in the server's words. @param {unknown} error */
export function explain(error) {
  if (!(error instanceof Problem)) {
    reportError(error);
    return {summary: t('页面出错了。', 'The page has failed.'), detail: String(error)};
  }
  /** @param {string} [text] */
  const sentence = (text) => text && text[0].toUpperCase() + text.slice(1) + t('。', '.');
  const {title, detail, hint} = error.body;
  return {
    summary: sentence(title) ?? t('服务器出错了。', 'The server has failed.'),
    detail: [sentence(detail), hint].filter(Boolean).join(t('', ' ')),
  };
}

let clockErrorMs = 0;

/** Now by the server's clock, since a clinic computer's may be wrong. */
export const serverNow = () => Date.now() + clockErrorMs;

/** @param {Params} params Empty ones are left out. */
export function queryString(params) {
  const given = Object.entries(params).filter(([, value]) => (value ?? '') !== '');
  return given.length ? `?${new URLSearchParams(given.map(([k, v]) => [k, String(v)]))}` : '';
}

/**
 * For free text that the API takes in a URL, such as a reason or a file's name.
 * @param {string} text
 */
export const withoutIdNumbers = (text) =>
  text.replace(/[\d０-９]{15,}[Xx]?/g, (digits) => `***${digits.slice(-4)}`);

/**
 * @typedef {object} Options
 * @property {Params} [params]
 * @property {unknown} [json]
 * @property {Blob} [file]
 * @property {Row} [metadata] an attachment's fields
 * @property {number | string} [version] the ETag that what is changed must still have
 * @property {boolean} [slow] wait however long it takes
 */

/** A header holds only ASCII. @param {Row} value */
const asciiJson = (value) =>
  JSON.stringify(value).replace(
    /[^ -~]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** @param {Options} options */
function headersFor({json, metadata, version}) {
  const headers = new Headers({'Accept-Language': language});
  const token = credentials()?.token;
  if (token) headers.set('Authorization', `Bearer ${token}`);
  if (json) headers.set('Content-Type', 'application/json');
  if (metadata) headers.set('Attachment-Metadata', asciiJson(metadata));
  if (version) headers.set('If-Match', `"${version}"`);
  return headers;
}

/** @returns {never} */
function unanswered() {
  throw new Problem(0, {
    title: t('连接不上服务器', 'The server cannot be reached'),
    hint: t('请检查网络后重试。', 'Check the network, then try again.'),
  });
}

/** @param {string} method @param {string} path @param {Options} options */
async function exchange(method, path, options) {
  const response = await fetch(path + queryString(options.params ?? {}), {
    method,
    headers: headersFor(options),
    body: options.json ? JSON.stringify(options.json) : options.file,
    signal: options.slow || options.file ? null : AbortSignal.timeout(PATIENCE_MS),
  }).catch(unanswered);
  const date = response.headers.get('Date');
  if (date) clockErrorMs = Date.parse(date) - Date.now();
  if (response.ok) return response;

  if (response.status === 401) dispatchEvent(new Event('unauthorized'));
  // A proxy's own error page is not JSON.
  const body = await response.json().catch(() => ({detail: `HTTP ${response.status}`}));
  throw new Problem(response.status, body);
}

/** @param {string} method @param {string} path @param {Options} [options] @returns {Promise<Row>} */
export async function send(method, path, options = {}) {
  const response = await exchange(method, path, options);
  return response.status === 204 ? {} : response.json().catch(unanswered);
}

/** @param {string} path @param {Params} [params] */
export const get = (path, params) => send('GET', path, {params});

/** @param {string} path @param {Params} [params] */
export async function getFile(path, params) {
  const response = await exchange('GET', path, {params, slow: true});
  return response.blob().catch(unanswered);
}

// Who is signed in, and what every page needs to know of the store.
import {get, Problem, send} from './api.js';
import {t} from './language.js';
import {credentials, dropDrafts, forgetCredentials, keepCredentials} from './storage.js';

export const DEFAULT_ITEM = 'hypertension_followup';

export const session = {
  /** @type {Row} the token's description */
  self: {},
  /** @type {Dataset[]} */
  datasets: [],
  /** @type {Row[]} */
  hospitals: [],
  /** @type {Record<string, number>} */
  rules: {},
};

export const isSignedIn = () => 'role' in session.self;

/** @param {...Role} roles */
export const hasRole = (...roles) => roles.includes(session.self.role);

export const mayWrite = () => hasRole('admin', 'clinic');

export async function refreshHospitals() {
  session.hospitals = (await get('/v1/hospitals')).hospitals;
}

/** Carries on with the token that the tab holds. */
export async function resume() {
  const self = await get('/v1/tokens/self');
  if (self.role === 'device' || self.role === 'monitor') {
    forgetCredentials();
    throw new Problem(403, {
      title: t(
        '血压计或监控系统的令牌不能用于登录',
        'A device’s or a monitor’s token cannot sign in here',
      ),
    });
  }
  const [{datasets}, rules] = await Promise.all([
    get('/v1/datasets'),
    get('/v1/rules'),
    refreshHospitals(),
  ]);
  Object.assign(session, {self, datasets, rules});
}

/** @param {string} token */
export async function signIn(token) {
  if (!/^[!-~]+$/.test(token))
    throw new Problem(401, {title: t('令牌缺失或无效', 'Missing or bad token')});
  keepCredentials(token, false);
  await resume();
}

/** @param {string} code */
export async function signInByLink(code) {
  keepCredentials((await send('POST', '/sign-in', {json: {code}})).token, true);
  await resume();
}

/** Ends the session, but keeps unsaved forms in memory. */
export function lock() {
  forgetCredentials();
  session.self = {};
}

export function signOut() {
  // Nobody else holds a link's token. If the server cannot be told, it expires by itself.
  if (credentials()?.fromLink) send('DELETE', `/v1/tokens/${session.self.id}`).catch(() => {});
  dropDrafts();
  lock();
}

/** @param {string} item */
export function datasetOf(item) {
  const dataset = session.datasets.find(({name}) => name === item);
  if (!dataset) throw new Problem(404, {title: t('没有找到', 'Not found')});
  return dataset;
}

/** @param {string} item @param {string} name */
export const fieldOf = (item, name) => datasetOf(item).fields.find((field) => field.name === name);

/** The items that can be typed or imported: an attachment is made by uploading its file. */
export const typedDatasets = () => session.datasets.filter(({name}) => name !== 'attachment');

/** @param {string} hospital as records show it */
export const hospitalName = (hospital) =>
  session.hospitals.find((entry) => entry.hospital === hospital)?.name ?? hospital;

/** @returns {string[][]} values and texts, for a menu */
export const hospitalChoices = () =>
  session.hospitals.map(({hospital, name}) => [hospital, name ?? hospital]);

/** @param {Row} reading */
export const isCritical = ({systolic, diastolic}) =>
  systolic >= session.rules.critical_systolic || diastolic >= session.rules.critical_diastolic;

/** The fields that say whose a new record is. @param {Row} patient */
export const identityOf = ({id_number, id_type, id_issuer}) => ({id_number, id_type, id_issuer});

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

/** @type {Map<string | undefined, Row>} each with its `children`, and its `trail` from the top */
let tree = new Map();

export async function refreshHospitals() {
  /** @type {Row[]} */
  const hospitals = (await get('/v1/hospitals')).hospitals;
  const top = {children: [], trail: []};
  tree = new Map(hospitals.map((entry) => [entry.hospital, {...entry, children: []}]));
  for (const entry of tree.values()) (tree.get(entry.parent) ?? top).children.push(entry);
  tree.set(undefined, top);
  /** @param {Row} above @returns {Row[]} */
  const below = ({children, trail}) =>
    children.flatMap((/** @type {Row} */ entry) => [
      Object.assign(entry, {trail: [...trail, entry.hospital]}),
      ...below(entry),
    ]);
  session.hospitals = below(top);
}

/** With no hospital, what is above those at the top. @param {string} [hospital] */
export const hospitalEntry = (hospital) => tree.get(hospital);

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
  if (self.needs || self.role === 'auditor') {
    Object.assign(session, {self, datasets: [], hospitals: [], rules: {}});
    return;
  }
  const [{datasets}, rules] = await Promise.all([
    get('/v1/datasets'),
    get('/v1/rules'),
    refreshHospitals(),
  ]);
  Object.assign(session, {self, datasets, rules});
}

/** @param {string} token */
export async function signInByToken(token) {
  if (!/^[!-~]+$/.test(token))
    throw new Problem(401, {title: t('令牌缺失或无效', 'Missing or bad token')});
  keepCredentials(token, false);
  await resume();
}

/** @param {Row} json a username, a password and perhaps a code */
export async function signIn(json) {
  const {token} = await send('POST', '/v1/sessions', {json}).catch((error) => {
    if (error instanceof Problem && error.status) error.body.title = t('未能登录', 'Not signed in');
    throw error;
  });
  await signInByToken(token);
}

/** @param {string} code */
export async function signInByLink(code) {
  keepCredentials((await send('POST', '/sign-in', {json: {code}})).token, true);
  await resume();
}

/** Ends the session, but keeps unsaved forms in memory. */
export function lock() {
  // If the server cannot be told, the session soon ends by itself.
  if (session.self.username) send('DELETE', '/v1/sessions/self').catch(() => {});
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
export const hospitalName = (hospital) => tree.get(hospital)?.name ?? hospital;

/** @returns {string[][]} values and texts for a menu, in the order of the tree */
export const hospitalChoices = () =>
  session.hospitals.map(({hospital, trail, closed}) => [
    hospital,
    trail.map(hospitalName).join(' / ') + (closed ? t('（已停用）', ' (closed)') : ''),
  ]);

/** Whether there is more than one hospital to tell apart. */
export const coversSeveral = () => !hasRole('clinic') || session.hospitals.length > 1;

/** Where a new record of a patient's goes: to their hospital, if it is ours. @param {Row} [patient] */
export const hospitalFor = (patient) =>
  patient?.hospital && tree.has(patient.hospital) ? patient.hospital : session.self.hospital;

/** A token's name is a label, and not a person's. @returns {string | undefined} */
export const personSignedIn = () => session.self.username && session.self.name;

/** Whom a patient would be given to: a village's doctor, but not a clerk above the villages. */
export const ownDoctor = () => (coversSeveral() ? undefined : personSignedIn());

/** @param {Row} reading */
export const isCritical = ({systolic, diastolic}) =>
  systolic >= session.rules.critical_systolic || diastolic >= session.rules.critical_diastolic;

/** The fields that say whose a new record is. @param {Row} patient */
export const identityOf = ({id_number, id_type, id_issuer}) => ({id_number, id_type, id_issuer});

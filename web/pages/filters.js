// The menus that narrow a page to a hospital, or to a doctor's patients.
import {t} from '../core/language.js';
import {go, hrefWith, redraw} from '../core/router.js';
import {coversSeveral, hospitalChoices, hospitalEntry, session} from '../core/session.js';
import {doctorName} from '../patient/summary.js';
import {labelled, select} from '../ui/widgets.js';

/** @typedef {{hospital?: string, under?: string}} Area one hospital, a subtree, or else all */

/** A hospital with all that are below it. @param {string} [hospital] @returns {Area} */
export const areaOf = (hospital) =>
  hospital && hospitalEntry(hospital)?.children.length
    ? {hospital: undefined, under: hospital}
    : {hospital, under: undefined};

/** @param {string | undefined} chosen */
export const hospitalFilter = (chosen) =>
  coversSeveral() &&
  labelled(
    t('机构', 'Hospital'),
    select(
      'hospital',
      [['', t('全部机构', 'All hospitals')], ...hospitalChoices()],
      chosen,
      (hospital) => go(hrefWith(areaOf(hospital))),
    ),
  );

/** @typedef {{doctor?: string, unassigned?: boolean}} Caseload whose patients a list holds */

/** A name stays out of the address, so each page's choice is kept here, for one sign-in.
 * @type {Map<string, {by: Row, caseload: Caseload}>} */
const choices = new Map();

/** @param {Caseload} caseload */
export function caseloadText({doctor, unassigned}) {
  if (!doctor) return unassigned ? t('未指定医生的', 'Unassigned') : '';
  return unassigned ? t('我的及未指定的', 'Mine and unassigned') : doctorName(doctor);
}

/**
 * @param {string} page
 * @param {string[]} doctors
 * @param {Caseload} usual what the page shows until another is chosen
 */
export function doctorFilter(page, doctors, usual = {}) {
  const kept = choices.get(page);
  const caseload = kept?.by === session.self ? kept.caseload : usual;
  const offered = [{}, usual, {unassigned: true}, ...doctors.map((doctor) => ({doctor})), caseload];
  const texts = new Map(offered.map((one) => [JSON.stringify(one), caseloadText(one)]));
  texts.set('{}', t('全部医生', 'All doctors'));
  const menu = select('caseload', [...texts], JSON.stringify(caseload), (chosen) => {
    choices.set(page, {by: session.self, caseload: JSON.parse(chosen)});
    redraw();
  });
  return {caseload, menu: labelled(t('责任医生', 'Doctor'), menu)};
}

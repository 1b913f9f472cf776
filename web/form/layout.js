// How a dataset's fields are arranged, on the screen and on paper, and which carry over.

/** What the national paper forms do not ask for. These show on request, or once they hold a value. */
const SELDOM_USED = [
  'id_type',
  'id_issuer',
  'sex',
  'birth_date',
  'address',
  'record_number',
  'form_number',
  'coded_symptoms',
  'test_results',
  'exercise_frequency',
  'target_exercise_frequency',
  'referral',
  'referral_department',
];

/** The members of a group that are in daily use come first, and are this many. */
export const USUAL_MEMBERS = 3;

/** @param {Field} field */
export const isSeldomUsed = ({name}) => SELDOM_USED.includes(name);

/** @param {Dataset} dataset @param {string[]} names @returns {Dataset} */
export const withoutFields = (dataset, names) => ({
  ...dataset,
  fields: dataset.fields.filter(({name}) => !names.includes(name)),
});

/** The sections in order, each with the fields that can be typed. @param {Dataset} dataset */
export function sectionsOf({sections, fields}) {
  const typed = fields.filter(({type}) => type !== 'item' && type !== 'extra');
  return [...sections, {name: undefined, zh: '其他', en: 'Other'}]
    .map((section) => ({
      ...section,
      fields: typed.filter((field) => field.section === section.name),
    }))
    .filter((section) => section.fields.length);
}

/**
 * Habits, goals and drugs last from visit to visit. What is measured or judged on the day never
 * does: a copied pressure would look like a measured one.
 * @param {Dataset} dataset @param {Row} last
 * @returns {Row}
 */
export function carriedOver(dataset, last) {
  /** @param {Field} field */
  const lasts = ({name, section, type}) =>
    name.startsWith('target_') ||
    name === 'height' ||
    name === 'salt' ||
    section === 'medications' ||
    (section === 'lifestyle' && type === 'number');
  return Object.fromEntries(
    dataset.fields
      .filter((field) => lasts(field) && field.name in last)
      .map(({name}) => [name, last[name]]),
  );
}

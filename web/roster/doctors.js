// A doctor is a name within a hospital, so the names on offer are those that its events have given.
import {get} from '../core/api.js';
import {language} from '../core/language.js';
import {session} from '../core/session.js';
import {fill, h, uniqueId} from '../ui/dom.js';
import {input, labelled} from '../ui/widgets.js';

/**
 * They are only offers, so a page does without them if they cannot be had.
 * @param {string} [hospital] with all below it; by default, all that the reader covers
 * @returns {Promise<string[]>}
 */
export async function doctorsOf(hospital = session.self.hospital) {
  const params = {item: 'care_event', group_by: 'doctor', under: hospital};
  /** @type {Row[]} */
  const rows = (await get('/v1/stats', params).catch(() => ({rows: []}))).rows;
  return rows.flatMap(({doctor}) => doctor ?? []).sort(new Intl.Collator(language).compare);
}

/**
 * A box for any name, which offers the known ones so that a doctor is not spelt two ways.
 * @param {string} text @param {Record<string, any>} attributes @param {string} [hospital]
 */
export function doctorBox(text, attributes, hospital) {
  const offers = h('datalist', {id: uniqueId()});
  doctorsOf(hospital).then((names) =>
    fill(
      offers,
      names.map((value) => h('option', {value})),
    ),
  );
  return [labelled(text, input({...attributes, list: offers.id})), offers];
}

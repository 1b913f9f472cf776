// A record laid out as its paper form. With no values, it is a blank one to fill in by hand.
import {unitOf, valueText} from '../core/format.js';
import {label, t} from '../core/language.js';
import {h} from '../ui/dom.js';
import {isSeldomUsed, sectionsOf} from './layout.js';

/** @param {string} text @param {boolean} isTicked */
const box = (text, isTicked) =>
  h('span', isTicked ? 'option ticked' : 'option', isTicked ? '☑ ' : '☐ ', text);

/** @param {Field} field @param {any} value @returns {Child} */
function answer(field, value) {
  if (field.type === 'boolean')
    return [box(t('无', 'no'), value === false), box(t('有', 'yes'), value === true)];
  if (field.codes && !isSeldomUsed(field)) {
    return field.codes.map((entry) => box(label(entry), [value].flat().includes(entry.code)));
  }
  if (field.type === 'group') {
    return (value ?? [{}, {}, {}]).map((/** @type {Row} */ entry) =>
      h('p', 'line', valueText(field, [entry])),
    );
  }
  return value === undefined
    ? h('span', 'muted blank', unitOf(field))
    : h('b', '', valueText(field, value));
}

/** @param {Dataset} dataset @param {Row} record */
export function paper(dataset, record) {
  const rows = sectionsOf(dataset).map((section) => {
    const cells = section.fields
      .filter((field) => !isSeldomUsed(field) || record[field.name] !== undefined)
      .map((field) =>
        h(
          'div',
          field.type === 'codes' || field.type === 'group' ? 'cell full' : 'cell',
          field.zh !== section.zh && h('span', 'term', label(field)),
          h('div', '', answer(field, record[field.name])),
        ),
      );
    return h(
      'tr',
      '',
      h('th', {scope: 'row'}, label(section)),
      h('td', '', h('div', 'cells', cells)),
    );
  });
  const extra = dataset.fields.find(({type}) => type === 'extra');
  return h(
    'table',
    'paper',
    h('caption', '', t(`${dataset.zh}记录表`, `${dataset.en} record`)),
    h(
      'tbody',
      '',
      rows,
      extra &&
        record.extra &&
        h(
          'tr',
          '',
          h('th', {scope: 'row'}, label(extra)),
          h('td', '', h('div', 'cell', valueText(extra, record.extra))),
        ),
    ),
  );
}

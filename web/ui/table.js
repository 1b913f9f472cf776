// Tables. On a phone a list becomes cards, and a grid of figures scrolls sideways.
import {h} from './dom.js';

/** @param {string} label @param {Column['cell']} cell @param {Column['kind']} [kind] @returns {Column} */
export const column = (label, cell, kind) => ({label, cell, kind});

/** @param {(Column | false)[]} wanted @param {Row[]} rows @param {'list' | 'grid'} [shape] */
export function table(wanted, rows, shape = 'list') {
  const columns = wanted.filter((entry) => entry !== false);
  const head = columns.map(({label, kind}) => h('th', {scope: 'col', class: kind}, label));
  const body = rows.map((row) =>
    h(
      'tr',
      '',
      columns.map(({label, cell, kind}) => h('td', {class: kind, 'data-label': label}, cell(row))),
    ),
  );
  return h(
    'div',
    'scroll',
    h('table', shape, h('thead', '', h('tr', '', head)), h('tbody', '', body)),
  );
}

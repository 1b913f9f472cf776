// A box for one SQL statement, with its rows or its plan.
import {send} from '../core/api.js';
import {count, counted} from '../core/format.js';
import {t} from '../core/language.js';
import {session} from '../core/session.js';
import {form, submit} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {aside, button, card, empty, facts, folded, heading} from '../ui/widgets.js';

const ROWS_SHOWN = 500;
const EXAMPLE = `SELECT hospital, count(*) AS visits, round(avg(systolic), 1) AS systolic
FROM hypertension_followup
GROUP BY hospital`;

/** The statement lasts from page to page, for the same sign-in only. */
let last = {sql: EXAMPLE, by: {}};

/** @param {string} title @param {Row} reply @param {number} ms */
function result(title, {columns, rows}, ms) {
  if (!columns.length) return card(null, empty(t('已执行', 'Done')));
  const note = t(
    `${count(rows.length)} 行，${ms} 毫秒`,
    `${counted(rows.length, 'row')} in ${ms} ms`,
  );
  return card(
    [title, aside(note)],
    table(
      columns.map((/** @type {string} */ name, /** @type {number} */ i) =>
        column(
          name,
          (row) => (row[i] === null ? h('span', 'muted', 'NULL') : String(row[i])),
          typeof rows[0]?.[i] === 'number' ? 'number' : undefined,
        ),
      ),
      rows.slice(0, ROWS_SHOWN),
      'grid',
    ),
    rows.length > ROWS_SHOWN &&
      aside(t(`只显示前 ${ROWS_SHOWN} 行。`, `Only the first ${ROWS_SHOWN} are shown.`)),
  );
}

export function sqlPage() {
  const output = h('div');
  const box = h(
    'textarea',
    {rows: 6, spellcheck: 'false', autocomplete: 'off', 'aria-label': 'SQL', 'data-start': true},
    last.by === session.self ? last.sql : EXAMPLE,
  );
  let wantsPlan = false;
  async function run() {
    const [title, prefix] = wantsPlan
      ? [t('执行计划', 'Plan'), 'EXPLAIN ']
      : [t('结果', 'Result'), ''];
    wantsPlan = false;
    fill(output);
    const started = performance.now();
    const reply = await send('POST', '/v1/sql', {json: {sql: prefix + box.value}});
    fill(output, result(title, reply, Math.round(performance.now() - started)));
  }
  const query = form(
    'stack',
    run,
    box,
    h(
      'div',
      'actions',
      submit(t('运行', 'Run')),
      button(t('执行计划', 'Show the plan'), () => {
        wantsPlan = !query.hasAttribute('aria-busy');
        query.requestSubmit();
      }),
      h('small', 'muted keys', 'Ctrl+Enter'),
    ),
  );
  box.addEventListener('input', () => (last = {sql: box.value, by: session.self}));
  box.addEventListener(
    'keydown',
    (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && query.requestSubmit(),
  );
  const tables = session.datasets.map(({name, fields}) => [
    h('code', '', name),
    fields.map((field) => field.name).join(', '),
  ]);
  return [
    heading(
      'SQL',
      t(
        'SQLite 语法。每个项目一张表，另有 patients 表。',
        'SQLite’s dialect, over a table for each item and one of patients.',
      ),
    ),
    card(null, query, folded(t('表和列', 'Tables and columns'), facts(tables))),
    output,
  ];
}

// How an import's files are read. Each change makes a new preview.
import {send} from '../core/api.js';
import {dotted} from '../core/format.js';
import {label, t} from '../core/language.js';
import {
  datasetOf,
  DEFAULT_ITEM,
  fieldOf,
  hasRole,
  hospitalChoices,
  typedDatasets,
} from '../core/session.js';
import {fill, h} from '../ui/dom.js';
import {aside, badge, card, failure, labelled, notice, select} from '../ui/widgets.js';

/** @typedef {{params: Record<string, string>, columns: Map<string, string>}} Settings */

/** By import. @type {Map<number, Settings>} */
const chosen = new Map();

/** @param {number} id @param {boolean} isPreview */
export async function run(id, isPreview) {
  const {params, columns} = settingsOf(id);
  await send('POST', `/v1/imports/${id}/run`, {
    params: {...params, dry_run: isPreview},
    json: {columns: Object.fromEntries(columns)},
  });
}

/** @param {number} id */
function settingsOf(id) {
  const settings = chosen.get(id) ?? {params: {}, columns: new Map()};
  chosen.set(id, settings);
  return settings;
}

/** @param {number} id */
export const hasSettings = (id) => chosen.has(id);

/** @param {Settings} settings @param {() => void} changed */
function options({params}, changed) {
  const detect = ['', t('自动识别', 'Detect')];
  /** @param {string} text @param {string} name @param {string[][]} choices */
  const option = (text, name, choices) =>
    labelled(
      text,
      select(name, choices, params[name], (value) => {
        params[name] = value;
        changed();
      }),
    );
  const types = fieldOf(DEFAULT_ITEM, 'id_type')?.codes ?? [];
  return h(
    'div',
    'options',
    option(t('内容', 'Item'), 'item', [
      detect,
      ...typedDatasets().map((set) => [set.name, label(set)]),
    ]),
    hasRole('admin') &&
      option(t('未写机构的行', 'Rows with no hospital'), 'hospital', [
        ['', t('不导入', 'Reject')],
        ...hospitalChoices(),
      ]),
    option(t('证件类型', 'ID type'), 'id_type', [
      detect,
      ...types.map((type) => [type.code, label(type)]),
    ]),
    option(t('日期顺序', 'Date order'), 'date_order', [
      detect,
      ['ymd', t('年月日', 'Year first')],
      ['dmy', t('日月年', 'Day first')],
      ['mdy', t('月日年', 'Month first')],
    ]),
    option(t('文字编码', 'Encoding'), 'encoding', [
      detect,
      ...['UTF-8', 'GB18030', 'BIG5'].map((name) => [name, name]),
    ]),
    option(t('与已有记录不同时', 'If a stored record differs'), 'on_conflict', [
      ['', t('按默认规则', 'The item’s default')],
      ['reject', t('退回该行', 'Reject the row')],
      ['correct', t('更正已有记录', 'Correct it')],
      ['keep', t('两条都保留', 'Keep both')],
    ]),
  );
}

/** @param {Row} entry a column of a table @param {Settings} settings @param {() => void} changed */
function columnChoice({heading, use, field, note}, {params, columns}, changed) {
  const {fields} = datasetOf(params.item || DEFAULT_ITEM);
  const choices = [
    ['extra', t('仅保留原文', 'Keep as text only')],
    ...fields.filter(({type}) => type !== 'extra').map((entry) => [entry.name, label(entry)]),
  ];
  const current = use === 'field' ? field : use === 'ignored' ? '' : 'extra';
  if (!choices.some(([name]) => name === current))
    choices.unshift([current, current || t('不读取', 'Not read')]);
  const menu = select('column', choices, current, (value) => {
    if (value === current || !value) return;
    columns.set(heading, value);
    changed();
  });
  menu.disabled = !heading;
  return h(
    'label',
    'field',
    h(
      'span',
      'label',
      heading || t('（无标题）', '(no heading)'),
      ' ',
      current === 'extra' && !columns.has(heading) && badge('warn', t('未识别', 'Not understood')),
    ),
    menu,
    aside(note),
  );
}

/** @param {Row} job @param {() => void} reload */
export function settingsView(job, reload) {
  const settings = settingsOf(job.import);
  const outcome = h('div');
  const changed = () =>
    run(job.import, true).then(reload, (error) => fill(outcome, failure(error)));
  const tables = (job.tables ?? []).map((/** @type {Row} */ sheet) => [
    h(
      'h3',
      '',
      dotted(sheet.file, sheet.sheet),
      ' ',
      h('span', 'muted', dotted(sheet.format, sheet.encoding)),
    ),
    sheet.skipped && notice('warn', t('未读取', 'Not read'), h('p', '', sheet.skipped)),
    h(
      'div',
      'options',
      sheet.columns?.map((/** @type {Row} */ entry) => columnChoice(entry, settings, changed)),
    ),
  ]);
  return card(
    t('读取方式和各列含义', 'How it is read'),
    outcome,
    options(settings, changed),
    tables,
  );
}

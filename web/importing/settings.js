// How an import's files are read. Each change makes a new preview, and the server gives a preview's
// settings back with it, so the page keeps none of its own.
import {send} from '../core/api.js';
import {dotted} from '../core/format.js';
import {label, say, t} from '../core/language.js';
import {
  datasetOf,
  DEFAULT_ITEM,
  fieldOf,
  hasRole,
  hospitalChoices,
  typedDatasets,
} from '../core/session.js';
import {fill, h} from '../ui/dom.js';
import {aside, badge, card, failure, notice, select} from '../ui/widgets.js';
import {COLUMN_PURPOSES, fieldText, itemOf} from './fields.js';
import {controlsAsked, mappingAsked, plainWords} from './refusals.js';

/** @typedef {(changes: Row) => void} Change */

export const DATE_ORDERS = {
  ymd: ['年月日', 'Year first'],
  dmy: ['日月年', 'Day first'],
  mdy: ['月日年', 'Month first'],
};

/** @param {number} id @param {Row} settings @param {boolean} isPreview */
export const run = (id, {mapping, ...params}, isPreview) =>
  send('POST', `/v1/imports/${id}/run`, {params: {...params, dry_run: isPreview}, json: mapping});

/**
 * @param {string} text
 * @param {'asked' | 'unsettled' | ''} state
 * @param {...Child} content
 */
const control = (text, state, ...content) =>
  h(
    'label',
    `field ${state}`,
    h(
      'span',
      'label',
      text,
      ' ',
      state === 'asked' && badge('bad', t('请选择', 'Please choose')),
      state === 'unsettled' && badge('warn', t('未识别', 'Not understood')),
    ),
    content,
  );

/** @param {Row} job @param {Change} change */
function options(job, change) {
  const detect = ['', t('自动识别', 'Detect')];
  /** @param {string} text @param {string} name @param {string[][]} choices */
  const option = (text, name, choices) =>
    control(
      text,
      controlsAsked(job).includes(name) ? 'asked' : '',
      select(name, choices, String(job.settings?.[name]), (value) => change({[name]: value})),
    );
  const types = fieldOf(DEFAULT_ITEM, 'id_type')?.codes ?? [];
  const hospitals = hospitalChoices();
  return h(
    'div',
    'options',
    option(t('内容', 'Item'), 'item', [
      detect,
      ...typedDatasets().map((set) => [set.name, label(set)]),
    ]),
    (hasRole('admin') || hospitals.length > 1) &&
      option(t('未写机构的行', 'Rows with no hospital'), 'hospital', [
        ['', hasRole('admin') ? t('不导入', 'Reject') : t('本机构', 'Our own')],
        ...hospitals,
      ]),
    option(t('证件类型', 'ID type'), 'id_type', [
      detect,
      ...types.map((type) => [type.code, label(type)]),
    ]),
    option(t('日期顺序', 'Date order'), 'date_order', [
      detect,
      ...Object.keys(DATE_ORDERS).map((order) => [order, say(DATE_ORDERS, order)]),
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
    option(t('记住并沿用读取方式', 'Remember the mapping'), 'remember', [
      ['true', t('是', 'Yes')],
      ['false', t('否', 'No')],
    ]),
  );
}

/** The item's own fields come first. A row may also give a record of another. @param {Row} job */
function fieldGroups(job) {
  const item = itemOf(job);
  const [own, ...others] = [datasetOf(item), ...typedDatasets()].map((set) => ({
    title: label(set),
    names: set.fields.map(({name}) => name),
  }));
  const purposes = {
    title: t('花名册、台账等', 'Rosters, ledgers and the like'),
    names: Object.keys(COLUMN_PURPOSES),
  };
  const offered = new Set(['extra']);
  return [own, purposes, ...others].map(({title, names}) => {
    const choices = names
      .filter((name) => !offered.has(name) && offered.add(name))
      .map((name) => h('option', {value: name}, fieldText(name, item)));
    return choices.length > 0 && h('optgroup', {label: title}, choices);
  });
}

/** What the server takes a column for. @param {Row} entry @param {Row} sheet @param {Row} job */
function foundText({use, field}, {columns}, job) {
  if (use === 'ignored') return t('不读取', 'Not read');
  const holdsBoth =
    field === 'systolic' && !columns.some((/** @type {Row} */ each) => each.field === 'diastolic');
  return holdsBoth ? t('血压', 'Blood pressure') : fieldText(field ?? 'extra', itemOf(job));
}

/**
 * The first choice leaves the column to the server. So choosing what the server already takes it
 * for is a change too, and answers a question about it.
 * @param {Row} entry a column of the sheet @param {Row} sheet @param {Row} job @param {Change} change
 */
function columnChoice(entry, sheet, job, change) {
  const {heading, use, field, note} = entry;
  const mapping = job.settings?.mapping ?? {};
  const given = new Map(Object.entries(mapping.columns ?? {}));
  const chosen = given.get(heading) ?? '';
  const isRemembered = job.remembered?.some((/** @type {Row} */ each) =>
    Object.hasOwn(each.mapping.columns, heading),
  );
  const found = foundText(entry, sheet, job);
  const choices = [
    ['', chosen ? t('自动识别', 'Detect') : t(`自动：${found}`, `Auto: ${found}`)],
    ['extra', fieldText('extra')],
  ];
  const menu = select('column', choices, chosen, (value) => {
    if (value) given.set(heading, value);
    else given.delete(heading);
    change({mapping: {...mapping, columns: Object.fromEntries(given)}});
  });
  menu.append(...fieldGroups(job).filter((group) => group !== false));
  if (![...menu.options].some(({value}) => value === chosen))
    menu.append(h('option', {value: chosen}, fieldText(chosen)));
  menu.value = chosen;
  menu.dataset.heading = heading;
  menu.disabled = !heading;
  const isAsked = heading && mappingAsked(job, heading) !== undefined;
  const isUnsettled = !field && use !== 'ignored' && !chosen && !isRemembered;
  return control(
    heading || t('（无标题）', '(no heading)'),
    isAsked ? 'asked' : isUnsettled ? 'unsettled' : '',
    menu,
    aside(plainWords(note)),
  );
}

/** @param {Row} job @param {() => void} reload */
export function settingsView(job, reload) {
  const outcome = h('div');
  const controls = h('fieldset', 'import-settings');
  /** @type {Change} */
  function change(changes) {
    controls.disabled = true;
    run(job.import, {...job.settings, ...changes}, true).then(reload, (error) => {
      controls.disabled = false;
      fill(outcome, failure(error));
    });
  }
  const tables = (job.tables ?? []).map((/** @type {Row} */ sheet) => [
    h(
      'h3',
      '',
      dotted(sheet.file, sheet.sheet),
      ' ',
      h('span', 'muted', dotted(sheet.format, sheet.encoding)),
    ),
    sheet.skipped &&
      sheet.skipped !== job.error?.detail &&
      notice('warn', t('未读取', 'Not read'), h('p', '', plainWords(sheet.skipped))),
    h(
      'div',
      'options',
      sheet.columns?.map((/** @type {Row} */ entry) => columnChoice(entry, sheet, job, change)),
    ),
  ]);
  fill(controls, options(job, change), tables);
  return card(t('读取方式和各列含义', 'How it is read'), outcome, controls);
}

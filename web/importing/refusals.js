// The server's refusals name command-line options. Here each becomes the control that does the same.
import {explain, Problem} from '../core/api.js';
import {dotted} from '../core/format.js';
import {label, say, t} from '../core/language.js';
import {typedDatasets} from '../core/session.js';
import {h} from '../ui/dom.js';
import {button, labelled, notice, select} from '../ui/widgets.js';
import {anyField, COLUMN_PURPOSES, fieldText} from './fields.js';

/** By the name of each control on the page. */
const ADVICE = {
  column: ['指定各列的含义', 'Say what the columns hold'],
  item: ['选择表格的内容', 'Choose what the table holds'],
  hospital: ['选择机构', 'Choose the hospital'],
  id_type: ['选择证件类型', 'Choose the ID type'],
  date_order: ['选择日期顺序', 'Choose the date order'],
  encoding: ['选择文字编码', 'Choose the encoding'],
};

/** The name of an item or a field. One in quotes is a heading from the user's file. */
const NAME = /(?<![“"\w])(\w+_\w+|extra)\b/g;
const BRACKETED_NAME = /(?<=这一列)（\w+）/;
const OPTION = /--[a-z][a-z-]+/g;
const BRACKETED_OPTION = /\s?[(（][^()（）]*--[a-z][^()（）]*[)）]/g;

/** @param {string} text @returns {string[]} */
const controlsNamed = (text) =>
  [...new Set(text.match(OPTION))]
    .map((option) => (option === '--map' ? 'column' : option.slice(2).replace('-', '_')))
    .filter((name) => name in ADVICE);

/** @param {string} name */
const isMappable = (name) =>
  name === 'extra' || Object.hasOwn(COLUMN_PURPOSES, name) || Boolean(anyField(name));

/** @param {string} word */
function nameText(word) {
  const item = typedDatasets().find(({name}) => name === word);
  if (item) return `“${label(item)}”`;
  return isMappable(word) ? `“${fieldText(word)}”` : word;
}

/** An answer that is right only under a condition must not be offered without it. @param {string} clause */
function conditionOf(clause) {
  const [condition] = /^(If |如|若)[^,，]*[,，]/.exec(clause) ?? [];
  return condition && !condition.match(OPTION)
    ? condition + t('请在下面选择。', ' say so below. ')
    : '';
}

/**
 * Gives items and fields by their labels, and drops each clause that names an option, but for a first one that
 * states the fault.
 */
export function plainWords(message = '', keepsFirst = true) {
  const text = message.replace(BRACKETED_NAME, '').replace(NAME, nameText);
  if (!text.match(OPTION)) return text;
  const [first, ...others] = text.split(/(?<=[;；。]|\. )/);
  const fault = first
    .replace(BRACKETED_OPTION, '')
    .replace(OPTION, t('所选的设置', 'the chosen setting'));
  return [keepsFirst ? fault : first, ...others]
    .map((clause) => (clause.match(OPTION) ? conditionOf(clause) : clause))
    .join('')
    .replace(/[;；]?\s*$/, '');
}

/** A column that was asked about comes first, and then one that is not understood. @param {string} name */
function goToControl(name) {
  const menu = ['.asked ', '.unsettled ', '']
    .map((within) => document.querySelector(`${within}select[name=${name}]`))
    .find(Boolean);
  if (!(menu instanceof HTMLElement)) return;
  menu.scrollIntoView({block: 'center'});
  menu.focus();
}

/** They are hidden on a page with no controls. @param {string[]} names */
const controlButtons = (names) =>
  names.map((name) => button(say(ADVICE, name), () => goToControl(name), 'small to-control'));

/** @param {string} subject @param {Row} problem @returns {Child} */
export const advised = (subject, {field, message}) => [
  dotted(subject, plainWords(message)),
  ' ',
  controlButtons(
    field === 'id_number' && /id_type|证件类型/.test(message)
      ? ['id_type']
      : controlsNamed(message),
  ),
];

/** @param {Row} job */
const refusalText = ({error}) => `${error?.detail ?? ''} ${error?.hint ?? ''}`;

/** The controls that an import's refusal points at. @param {Row} job */
export const controlsAsked = (job) => controlsNamed(refusalText(job));

/**
 * A question about a column shows how to map it. This gives the word after its `=`, if there is one.
 * @param {Row} job @param {string} heading
 */
export const mappingAsked = (job, heading) =>
  refusalText(job)
    .replaceAll('--map "', '--map ')
    .replaceAll('"=', '=')
    .split(`--map ${heading}=`)[1]
    ?.match(/^\w*/)?.[0];

/** @param {string} selector @param {string} value */
function choose(selector, value) {
  const menu = /** @type {HTMLSelectElement} */ (document.querySelector(selector));
  menu.value = value;
  menu.dispatchEvent(new Event('change'));
}

/** @param {string} heading @param {string} field */
const mapColumn = (heading, field) => choose(`[data-heading="${CSS.escape(heading)}"]`, field);

/** @param {string} text @param {() => void} give */
const answer = (text, give) => button(text, give, 'small to-control');

/** @param {Row} job @param {string} heading */
function columnAnswers(job, heading) {
  const suggested = mappingAsked(job, heading);
  if (suggested === undefined) return null;
  // Only the question about marks suggests extra. As a status, a word such as 已删除 is acted on and
  // a code is reported. As `deleted`, a 1 that means "in use" would pass over the wrong rows.
  if (suggested === 'extra')
    return [
      answer(t('是正常记录，照常导入', 'They are ordinary records'), () =>
        mapColumn(heading, 'extra'),
      ),
      answer(t('标记属实：跳过已删除的，登记死亡、失访的', 'The marks are true: act on them'), () =>
        mapColumn(heading, 'care_status'),
      ),
    ];
  return [suggested, 'extra']
    .filter(isMappable)
    .map((field) => answer(`${heading} → ${fieldText(field)}`, () => mapColumn(heading, field)));
}

/** Asks which column holds a field that the table lacks. @param {Row} job @param {string[]} headings */
function lackingColumnMenu(job, headings) {
  const field = mappingAsked(job, t('列名', 'COLUMN'));
  if (!field || !isMappable(field)) return null;
  const choices = [['', t('请选择', 'Please choose')], ...headings.map((each) => [each, each])];
  return h(
    'div',
    'to-control',
    labelled(
      t(`哪一列是“${fieldText(field)}”？`, `Which column is “${fieldText(field)}”?`),
      select('lacking', choices, '', (heading) => heading && mapColumn(heading, field)),
    ),
  );
}

/** @param {Dataset} set */
const itemAnswer = (set) =>
  set.name === 'care_event'
    ? t('这是花名册', 'It is a roster')
    : t(`这是${label(set)}`, `It holds: ${label(set)}`);

/** Controls that give the answers which the refusal suggests. @param {Row} job */
function answers(job) {
  const items = [...refusalText(job).matchAll(/--item (\w+)/g)].map(([, name]) => name);
  /** @type {Row[]} */
  const columns = (job.tables ?? []).flatMap((/** @type {Row} */ sheet) => sheet.columns ?? []);
  const headings = [...new Set(columns.map(({heading}) => heading))].filter(Boolean);
  return [
    lackingColumnMenu(job, headings),
    typedDatasets()
      .filter(({name}) => items.includes(name))
      .map((set) => answer(itemAnswer(set), () => choose('select[name=item]', set.name))),
    headings.map((heading) => columnAnswers(job, heading)),
  ];
}

/** @param {Row} job */
export function refusalNotice(job) {
  const {summary, detail} = explain(
    new Problem(422, {
      title: t('导入未能完成', 'The import could not finish'),
      detail: plainWords(job.error.detail),
      hint: plainWords(job.error.hint, false),
    }),
  );
  return notice(
    'bad',
    summary,
    h('p', '', detail),
    h('div', 'actions answers', answers(job), controlButtons(controlsAsked(job))),
    job.dry_run &&
      !controlsAsked(job).length &&
      h('p', '', t('改好文件后，请返回并重新上传。', 'Once the file is mended, upload it again.')),
  );
}

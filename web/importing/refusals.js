// The server's refusals name command-line options. Here each becomes the control that does the same.
import {explain, Problem} from '../core/api.js';
import {label, say, t} from '../core/language.js';
import {typedDatasets} from '../core/session.js';
import {h} from '../ui/dom.js';
import {button, notice} from '../ui/widgets.js';
import {anyField, fieldText} from './fields.js';

/** By the name of each control on the page. */
const ADVICE = {
  column: ['指定各列的含义', 'Say what the columns hold'],
  item: ['选择表格的内容', 'Choose what the table holds'],
  hospital: ['选择机构', 'Choose the hospital'],
  id_type: ['选择证件类型', 'Choose the ID type'],
  date_order: ['选择日期顺序', 'Choose the date order'],
  encoding: ['选择文字编码', 'Choose the encoding'],
};

const OPTION = /--[a-z][a-z-]+/g;
const BRACKETED_OPTION = /\s?[(（][^()（）]*--[a-z][^()（）]*[)）]/g;

/** @param {string} text @returns {string[]} */
const controlsNamed = (text) =>
  [...new Set(text.match(OPTION))]
    .map((option) => (option === '--map' ? 'column' : option.slice(2).replace('-', '_')))
    .filter((name) => name in ADVICE);

/** @param {string} word */
function itemText(word) {
  const item = typedDatasets().find(({name}) => name === word);
  return item ? `“${label(item)}”` : word;
}

/** An answer that is right only under a condition must not be offered without it. @param {string} clause */
function conditionOf(clause) {
  const [condition] = /^(If |如|若)[^,，]*[,，]/.exec(clause) ?? [];
  return condition && !condition.match(OPTION)
    ? condition + t('请用这里的按钮指定。', ' say so with a button here. ')
    : '';
}

/**
 * Gives items by their labels, and drops each clause that names an option, but for a first one that
 * states the fault.
 */
export function plainWords(message = '', keepsFirst = true) {
  const text = message.replace(/\w+_\w+/g, itemText);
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

/** @param {string} message @returns {Child} */
export const advised = (message) => [
  plainWords(message),
  ' ',
  controlButtons(controlsNamed(message)),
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
    .split(`--map ${heading}=`)[1]
    ?.match(/^\w*/)?.[0];

/** Buttons that give the answers which the refusal suggests. @param {Row} job */
function answerButtons(job) {
  /** @param {string} text @param {string} selector @param {string} value */
  function answer(text, selector, value) {
    const choose = () => {
      const menu = /** @type {HTMLSelectElement} */ (document.querySelector(selector));
      menu.value = value;
      menu.dispatchEvent(new Event('change'));
    };
    return button(text, choose, 'small to-control');
  }
  const items = [...refusalText(job).matchAll(/--item (\w+)/g)].map(([, name]) => name);
  /** @type {Row[]} */
  const columns = (job.tables ?? []).flatMap((/** @type {Row} */ sheet) => sheet.columns ?? []);
  return [
    typedDatasets()
      .filter(({name}) => items.includes(name))
      .map((set) =>
        answer(t(`这是${label(set)}`, `It holds: ${label(set)}`), 'select[name=item]', set.name),
      ),
    [...new Set(columns.map(({heading}) => heading))].map((heading) => {
      const suggested = mappingAsked(job, heading);
      if (suggested === undefined) return null;
      return [...new Set([suggested, 'extra'])]
        .filter((field) => field === 'extra' || anyField(field))
        .map((field) =>
          answer(`${heading} → ${fieldText(field)}`, '.asked select[name=column]', field),
        );
    }),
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
    answerButtons(job),
    controlButtons(controlsAsked(job)),
  );
}

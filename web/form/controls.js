// An input for each type of field. Values go to the server as typed, and it judges them.
import {unitOf} from '../core/format.js';
import {label, t} from '../core/language.js';
import {fill, h, uniqueId} from '../ui/dom.js';
import {button, input, labelled, select} from '../ui/widgets.js';
import {USUAL_MEMBERS} from './layout.js';

const MOST_CHIPS = 6;

/** The patient's page writes these events. */
const EDITS = ['details_changed', 'renamed', 'details_dismissed'];

/** @param {Field} field @returns {Control} */
function typed(field) {
  const isDate = field.type === 'date' || field.type === 'time';
  const box = input({
    name: field.name,
    inputmode: field.type === 'number' ? 'decimal' : null,
    placeholder: isDate ? t('年-月-日', 'YYYY-MM-DD') : null,
    onfocus: () => field.type === 'text' || box.select(),
  });
  /** An input drops line breaks, so a value that is not touched is given back as it came. @type {any} */
  let written;
  box.addEventListener('input', () => (written = undefined));
  return {
    element: h('span', 'with-unit', box, field.unit && h('span', 'unit', unitOf(field))),
    read: () => written ?? (box.value.trim() || undefined),
    write(value) {
      box.value = value ?? '';
      written = box.value ? value : undefined;
    },
  };
}

/** @param {string} name @param {string[][]} choices @returns {Control} */
export function menu(name, choices) {
  const element = select(name, [['', ''], ...choices]);
  return {
    element,
    read: () => element.value || undefined,
    write: (value) => (element.value = value ?? ''),
  };
}

/**
 * Choices side by side. A digit picks by position; Delete, or a second click, clears.
 * @param {'radio' | 'checkbox'} type
 * @param {{value: any, text: string, alone?: boolean}[]} choices
 * @returns {Control}
 */
function chips(type, choices) {
  const name = uniqueId();
  const boxes = choices.map(() => h('input', {type, name, autocomplete: 'off'}));
  const element = h(
    'div',
    'chips',
    choices.map(({text}, i) =>
      h('label', 'chip', boxes[i], h('span', {'data-key': i < 9 && i + 1}, text)),
    ),
  );
  /** @type {HTMLInputElement | undefined} */
  let chosen;
  /** @param {(i: number) => boolean} isOn */
  const set = (isOn) => {
    boxes.forEach((box, i) => (box.checked = isOn(i)));
    chosen = boxes.find((box) => box.checked);
  };
  const announce = () => element.dispatchEvent(new Event('input', {bubbles: true}));
  boxes.forEach((box, picked) =>
    box.addEventListener('click', () => {
      if (type === 'radio') set((i) => i === picked && box !== chosen);
      else if (box.checked)
        set(
          (i) => i === picked || (boxes[i].checked && !choices[i].alone && !choices[picked].alone),
        );
      announce();
    }),
  );
  element.addEventListener('keydown', ({key}) => {
    boxes[Number(key) - 1]?.focus();
    boxes[Number(key) - 1]?.click();
    if (key !== 'Delete' && key !== 'Backspace') return;
    set(() => false);
    announce();
  });
  return {
    element,
    read() {
      const values = choices.filter((_, i) => boxes[i].checked).map(({value}) => value);
      return type === 'checkbox' && values.length ? values : values[0];
    },
    write: (value) => set((i) => [value].flat().includes(choices[i].value)),
  };
}

/** @param {Field} field */
const offeredCodes = ({name, codes = []}) =>
  codes.filter(({code}) => name !== 'event' || !EDITS.includes(code));

/** @param {Field} field */
const codeChoices = (field) => offeredCodes(field).map((entry) => [entry.code, label(entry)]);

/** The members of an object, less those that are empty. @param {[string, Control][]} controls */
export const readAll = (controls) =>
  Object.fromEntries(
    controls
      .map(([name, control]) => [name, control.read()])
      .filter(([, value]) => value !== undefined),
  );

/** Rows that can be added and removed, such as drugs. @param {Field} field @returns {Control} */
function group({members = []}) {
  const list = h('div');
  /** @type {Map<HTMLElement, [string, Control][]>} */
  const rows = new Map();
  /** @param {Row} entry */
  function add(entry) {
    /** @type {[string, Control][]} */
    const controls = [];
    const cells = members.map((member, i) => {
      const control =
        member.type === 'code' ? menu(member.name, codeChoices(member)) : controlFor(member);
      control.write(entry[member.name]);
      controls.push([member.name, control]);
      const cell = labelled(label(member), control.element);
      cell.classList.toggle('seldom', i >= USUAL_MEMBERS && !(member.name in entry));
      return cell;
    });
    const row = h(
      'div',
      'entry',
      cells,
      button(
        t('删除', 'Remove'),
        () => {
          rows.delete(row);
          row.remove();
          list.dispatchEvent(new Event('input', {bubbles: true}));
        },
        'quiet',
      ),
    );
    rows.set(row, controls);
    list.append(row);
    return row;
  }
  return {
    element: h(
      'div',
      '',
      list,
      button(
        t('＋ 添加一行', '+ Add a row'),
        () => add({}).querySelector('input')?.focus(),
        'small',
      ),
    ),
    read() {
      const entries = [...rows.values()].map(readAll).filter((entry) => Object.keys(entry).length);
      return entries.length ? entries : undefined;
    },
    write(entries) {
      rows.clear();
      fill(list);
      (entries ?? [{}]).forEach(add);
    },
  };
}

/** @param {Field} field @returns {Control} */
export function controlFor(field) {
  const coded = offeredCodes(field).map((entry) => ({
    value: entry.code,
    text: label(entry),
    alone: entry.alone,
  }));
  switch (field.type) {
    case 'boolean':
      return chips('radio', [
        {value: false, text: t('无', 'no')},
        {value: true, text: t('有', 'yes')},
      ]);
    case 'code':
      return coded.length > MOST_CHIPS
        ? menu(field.name, codeChoices(field))
        : chips('radio', coded);
    case 'codes':
      return chips('checkbox', coded);
    case 'group':
      return group(field);
    default:
      return typed(field);
  }
}

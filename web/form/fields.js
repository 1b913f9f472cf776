// All the inputs of a dataset, in its sections, with what is wrong shown beside each.
import {valueText} from '../core/format.js';
import {label, t} from '../core/language.js';
import {hospitalChoices} from '../core/session.js';
import {fill, h, uniqueId} from '../ui/dom.js';
import {controlFor, menu, readAll} from './controls.js';
import {isSeldomUsed, sectionsOf} from './layout.js';

const LONG_TEXT = 150;

/** @param {Field} field @param {Control} control */
function width({type, length = 0, codes = []}, control) {
  if (type === 'group' || type === 'codes') return 'full';
  if (control.element.matches('.chips')) return codes.length > 3 ? 'triple' : 'double';
  if (length >= LONG_TEXT) return 'triple';
  return type === 'number' ? '' : 'double';
}

/** @param {Field} field @param {any} value @param {string} hint */
function fieldBox(field, value, hint) {
  const isMenu = field.name === 'hospital' && hospitalChoices().length > 0;
  const control = isMenu ? menu(field.name, hospitalChoices()) : controlFor(field);
  control.write(value);
  const [titleId, faultId] = [uniqueId(), uniqueId()];
  const isSingle = !control.element.matches('div');
  const fault = h('span', {class: 'fault', id: faultId});
  const element = h(
    'div',
    {class: `field ${width(field, control)}`, 'data-field': field.name},
    h(
      'label',
      {class: 'label', id: titleId, for: isSingle && `${titleId}-input`},
      label(field),
      field.required && h('span', {class: 'required', 'aria-hidden': 'true'}, ' *'),
    ),
    control.element,
    hint ? h('small', 'hint', hint) : null,
    fault,
  );
  element.classList.toggle('seldom', isSeldomUsed(field) && value === undefined);

  const target = (isSingle && control.element.querySelector('input')) || control.element;
  target.setAttribute('aria-describedby', faultId);
  if (isSingle) {
    target.id = `${titleId}-input`;
    target.setAttribute('aria-required', String(field.required));
  } else {
    target.setAttribute('role', 'group');
    target.setAttribute('aria-labelledby', titleId);
  }
  /** @param {string} text empty if nothing is wrong */
  function blame(text) {
    fill(fault, text);
    target.setAttribute('aria-invalid', String(text !== ''));
    if (text) element.classList.remove('seldom');
  }
  element.addEventListener('input', () => blame(''));
  const focus = () =>
    /** @type {HTMLElement | null} */ (element.querySelector('input, select'))?.focus();
  return {field, control, element, blame, focus};
}

/** @param {Field} field @param {Row} last @param {Row} carried */
function hintFor(field, last, carried) {
  if (field.name in carried) return t('沿用上次', 'As last time');
  const isMeasured = field.type === 'number' && field.name in last;
  return isMeasured ? t('上次 ', 'Last ') + valueText(field, last[field.name]) : '';
}

/**
 * @param {Dataset} dataset
 * @param {{values: Row, last: Row, carried: Row, omit: string[]}} given
 */
export function fieldSet(dataset, {values, last, carried, omit}) {
  /** @type {Map<string, ReturnType<typeof fieldBox>>} */
  const boxes = new Map();
  const sections = sectionsOf(dataset).map((section) => {
    const shown = section.fields
      .filter(({name}) => !omit.includes(name))
      .map((field) => {
        const box = fieldBox(field, values[field.name], hintFor(field, last, carried));
        boxes.set(field.name, box);
        if (field.zh === section.zh) box.element.querySelector('.label')?.classList.add('unseen');
        return box.element;
      });
    return (
      shown.length > 0 &&
      h('section', 'part', h('h2', '', label(section)), h('div', 'fields', shown))
    );
  });

  /** Returns those that have no field here. @param {Finding[]} findings */
  function blame(findings) {
    /** @param {Finding} finding */
    const pathOf = (finding) => (finding.field ?? '').split('.');
    let hasFocus = false;
    for (const [name, box] of boxes) {
      const texts = findings
        .filter((finding) => pathOf(finding)[0] === name)
        .map((finding) => {
          const member = box.field.members?.find(
            (candidate) => candidate.name === pathOf(finding)[1],
          );
          return (member ? label(member) + t('：', ': ') : '') + finding.message;
        });
      box.blame(texts.join(t('；', '; ')));
      if (texts.length && !hasFocus) {
        box.element.scrollIntoView({block: 'start'});
        box.focus();
      }
      hasFocus ||= texts.length > 0;
    }
    return findings.filter((finding) => !boxes.has(pathOf(finding)[0]));
  }
  const read = () => readAll([...boxes].map(([name, {control}]) => [name, control]));
  return {sections, boxes, blame, read};
}

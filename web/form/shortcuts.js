// What saves keystrokes on a form.
import {addDays, addMonths, today} from '../core/calendar.js';
import {t} from '../core/language.js';
import {session} from '../core/session.js';
import {h} from '../ui/dom.js';
import {button} from '../ui/widgets.js';

/** @typedef {ReturnType<typeof import('./fields.js').fieldSet>['boxes']} Boxes */

/** A number as an input method may have typed it. @param {unknown} text */
export const numberIn = (text) => parseFloat(String(text).normalize('NFKC')) || undefined;

/** @param {HTMLFormElement} form @param {Element} from */
function focusNext(form, from) {
  const stops = [...form.querySelectorAll('input, select, button.primary')]
    .map((stop) => /** @type {HTMLElement} */ (stop))
    .filter((stop) => stop.offsetParent);
  const chips = from.closest('.chips');
  stops
    .slice(stops.findIndex((stop) => stop === from) + 1)
    .find((stop) => !chips?.contains(stop))
    ?.focus();
}

/** Enter moves on, as in a paper form's order; only Ctrl+Enter saves. @param {HTMLFormElement} form */
function enterMovesOn(form) {
  form.addEventListener('keydown', (event) => {
    const {key, target, isComposing} = event;
    if (key !== 'Enter' || isComposing || !(target instanceof Element)) return;
    const saves = event.ctrlKey || event.metaKey;
    if (!saves && !target.matches('input, select')) return;
    event.preventDefault();
    if (saves) form.requestSubmit();
    else focusNext(form, target);
  });
}

/** 150/95 can be typed straight through. @param {Boxes} boxes */
function splitPressure(boxes) {
  const [systolic, diastolic] = [boxes.get('systolic'), boxes.get('diastolic')];
  if (!systolic || !diastolic) return;
  systolic.element.addEventListener('input', () => {
    const [upper, lower] = String(systolic.control.read()).split(/[/／、]/);
    if (lower === undefined) return;
    systolic.control.write(upper);
    if (lower) diastolic.control.write(lower);
    diastolic.focus();
  });
}

/** @param {Boxes} boxes @param {string} prefix */
function deriveBmi(boxes, prefix) {
  const [height, weight, bmi] = ['height', `${prefix}weight`, `${prefix}bmi`].map((name) =>
    boxes.get(name),
  );
  if (!height || !weight || !bmi) return;
  // Only plain numbers in the field's own unit: 140斤 or 1.70 is for the server to read.
  /** @param {typeof height} box */
  const plain = ({control, field: {min = 0, max = Infinity}}) => {
    const value = Number(control.read());
    return value >= min && value <= max ? value : NaN;
  };
  let isDerived = false;
  bmi.element.addEventListener('input', () => (isDerived = false));
  for (const box of [height, weight]) {
    box.element.addEventListener('input', () => {
      const index = plain(weight) / (plain(height) / 100) ** 2;
      if (index || isDerived) bmi.control.write(index ? index.toFixed(1) : '');
      isDerived = index > 0;
    });
  }
}

/** @param {Boxes} boxes */
function offerNextVisits(boxes) {
  const next = boxes.get('next_visit');
  if (!next) return;
  const {revisit_days: days, routine_months: months} = session.rules;
  /** @param {string} text @param {(day: string) => string} after */
  const offer = (text, after) =>
    button(
      text,
      () => {
        const day = /^\d{4}-\d\d-\d\d/.exec(boxes.get('time')?.control.read())?.[0];
        next.control.write(after(day && Date.parse(day) ? day : today()));
        next.element.dispatchEvent(new Event('input', {bubbles: true}));
      },
      'small',
    );
  next.control.element.after(
    h(
      'div',
      'actions offers',
      offer(t(`${days} 天后`, `In ${days} days`), (day) => addDays(day, days)),
      offer(t(`${months} 个月后`, `In ${months} months`), (day) => addMonths(day, months)),
    ),
  );
}

/** @param {HTMLFormElement} form @param {Boxes} boxes */
export function addShortcuts(form, boxes) {
  enterMovesOn(form);
  splitPressure(boxes);
  deriveBmi(boxes, '');
  deriveBmi(boxes, 'target_');
  offerNextVisits(boxes);
}

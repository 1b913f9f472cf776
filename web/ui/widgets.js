// The small pieces that pages are made of.
import {t} from '../core/language.js';
import {explain} from '../core/api.js';
import {h} from './dom.js';

/** @param {string} title @param {Child} [subtitle] @param {...Child} actions */
export const heading = (title, subtitle, ...actions) =>
  h(
    'header',
    'heading',
    h('div', '', h('h1', '', title), subtitle && h('p', 'muted', subtitle)),
    h('div', 'actions', actions),
  );

/** @param {Child} title a text, or one followed by its actions @param {...Child} content */
export function card(title, ...content) {
  const [text, ...actions] = Array.isArray(title) ? title : [title];
  const header = text && h('header', '', h('h2', '', text), h('div', 'actions', actions));
  return h('section', 'card', header || null, content);
}

/** @param {Child} text @param {string} href @param {string} [kind] */
export const link = (text, href, kind) => h('a', {href, class: kind}, text);

/** @param {Child} text @param {() => void} onclick @param {string} [kind] */
export const button = (text, onclick, kind = '') =>
  h('button', {type: 'button', class: `button ${kind}`, onclick}, text);

export const printButton = () => button(t('打印', 'Print'), () => print());

/** @param {Tone} tone @param {Child} text */
export const badge = (tone, text) => h('span', `badge ${tone}`, text);

/** @param {Child} text */
export const aside = (text) => (text ? h('small', 'muted', text) : null);

/** @param {Tone} tone @param {Child} title @param {...Child} content */
export const notice = (tone, title, ...content) =>
  h(
    'div',
    {class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'status'},
    h('strong', '', title),
    content,
  );

/** @param {unknown} error @param {...Child} actions */
export function failure(error, ...actions) {
  const {summary, detail} = explain(error);
  return notice('bad', summary, detail ? h('p', '', detail) : null, actions);
}

/** @param {string} title @param {...Child} advice */
export const empty = (title, ...advice) => h('div', 'empty', h('strong', '', title), advice);

/** @param {string} title @param {Child} value @param {Child} [note] @param {string} [href] */
export const tile = (title, value, note, href) =>
  h(
    href ? 'a' : 'div',
    {class: 'tile', href},
    h('span', 'muted', title),
    h('b', '', value),
    h('span', 'note', note),
  );

/** @param {string} current @param {[key: string, text: Child, href: string][]} entries */
export const tabs = (current, entries) =>
  h(
    'nav',
    'tabs',
    entries.map(([key, text, href]) =>
      h('a', {href, id: `tab-${key}`, 'aria-current': key === current && 'page'}, text),
    ),
  );

/** @param {string} text @param {HTMLElement} control */
export const labelled = (text, control) => h('label', 'field', h('span', 'label', text), control);

/** The browser must not remember what is typed. @param {Record<string, any>} [attributes] */
export const input = (attributes = {}) =>
  h('input', {type: 'text', autocomplete: 'off', spellcheck: 'false', ...attributes});

/**
 * @param {string} name
 * @param {string[][]} choices values and their texts
 * @param {string} [chosen]
 * @param {(value: string) => void} [changed]
 */
export function select(name, choices, chosen, changed) {
  const menu = h(
    'select',
    {name, autocomplete: 'off'},
    choices.map(([value, text]) => h('option', {value, selected: value === chosen}, text)),
  );
  menu.addEventListener('change', () => changed?.(menu.value));
  return menu;
}

/** @param {string} summary @param {...Child} content */
export const folded = (summary, ...content) => h('details', '', h('summary', '', summary), content);

/** @param {Child[][]} pairs terms and values; those with no value are left out */
export const facts = (pairs) =>
  h(
    'dl',
    'facts',
    pairs
      .filter(([, value]) => value)
      .map(([term, value]) => [h('dt', '', term), h('dd', '', value)]),
  );

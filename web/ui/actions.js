// Things that the reader sets going: each is run once at a time, and says if it failed.
import {getFile} from '../core/api.js';
import {t} from '../core/language.js';
import {explain} from '../core/api.js';
import {pageSignal} from '../core/router.js';
import {fill, h} from './dom.js';
import {button, failure} from './widgets.js';

const TOAST_MS = 6000;

/** @param {string} text @param {Tone} [tone] */
export function toast(text, tone = 'good') {
  document.querySelector('.toast')?.remove();
  const message = h('div', {class: `toast ${tone}`, role: 'alert'}, text);
  document.body.append(message);
  setTimeout(() => message.remove(), TOAST_MS);
}

/** @param {Child} text @param {() => Promise<unknown>} run @param {string} [kind] */
export function action(text, run, kind) {
  const control = button(
    text,
    async () => {
      control.disabled = true;
      await run().catch((error) => toast(Object.values(explain(error)).join(' '), 'bad'));
      control.disabled = false;
    },
    kind,
  );
  return control;
}

/**
 * A form that shows its own failure.
 * @param {string} kind
 * @param {(values: Record<string, string>) => Promise<unknown>} run given its filled, named inputs
 * @param {...Child} content
 */
export function form(kind, run, ...content) {
  const outcome = h('div', 'outcome');
  const element = h('form', kind, content, outcome);
  element.addEventListener('submit', async (event) => {
    event.preventDefault();
    if (element.hasAttribute('aria-busy')) return;
    element.setAttribute('aria-busy', 'true');
    fill(outcome);
    const values = [...new FormData(element)].map(([name, value]) => [name, String(value).trim()]);
    await run(Object.fromEntries(values.filter(([, value]) => value))).catch((error) =>
      fill(outcome, failure(error)),
    );
    element.removeAttribute('aria-busy');
  });
  return element;
}

/** @param {string} text @param {string} [kind] */
export const submit = (text, kind = 'primary') => h('button', `button ${kind}`, text);

/** @param {string} title @param {...Child} content */
export function dialog(title, ...content) {
  const box = h(
    'dialog',
    {'aria-label': title, onclose: () => box.remove()},
    h('h2', '', title),
    content,
  );
  document.body.append(box);
  box.showModal();
  pageSignal().addEventListener('abort', () => box.remove());
  return box;
}

/**
 * Asks before doing something, and stays open if that fails.
 * @param {string} title
 * @param {Child} content
 * @param {(values: Record<string, string>) => Promise<unknown>} run
 * @param {'primary' | 'danger'} [kind]
 * @param {string} [verb] the text of the button that does it
 */
export function ask(title, content, run, kind = 'danger', verb = title) {
  const box = dialog(
    title,
    form(
      'stack',
      (values) => run(values).then(() => box.close()),
      content,
      h(
        'div',
        'actions',
        button(t('取消', 'Cancel'), () => box.close()),
        submit(verb, kind),
      ),
    ),
  );
}

/** A link cannot carry the token, so the file is fetched first. @param {Blob} blob @param {string} name */
export function saveFile(blob, name) {
  const href = URL.createObjectURL(new Blob([blob], {type: 'application/octet-stream'}));
  h('a', {href, download: name}).click();
  pageSignal().addEventListener('abort', () => URL.revokeObjectURL(href));
}

/** @param {string} text @param {string} name @param {string} path @param {Params} params */
export const downloadButton = (text, name, path, params) =>
  action(text, async () => saveFile(await getFile(path, params), name));

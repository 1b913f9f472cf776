// Regions that wait for the server, each with its loading and failed state.
import {count} from '../core/format.js';
import {t} from '../core/language.js';
import {fill, h} from './dom.js';
import {button, failure} from './widgets.js';

/**
 * A region that shows what `load` gives. Of loads that overlap, the last to start is shown.
 * An element marked `data-start` then takes the focus.
 * @param {(reload: () => void) => Promise<Child>} load
 */
export function live(load) {
  const region = h(
    'div',
    'live',
    h('p', {class: 'loading', role: 'status'}, t('正在加载…', 'Loading…')),
  );
  let latest = 0;
  async function reload() {
    const turn = ++latest;
    region.setAttribute('aria-busy', 'true');
    const content = await load(reload).catch((error) =>
      failure(error, button(t('重试', 'Try again'), reload)),
    );
    if (turn !== latest) return;
    fill(region, content);
    region.removeAttribute('aria-busy');
    /** @type {HTMLElement | null} */ (region.querySelector('[data-start]'))?.focus();
  }
  reload();
  return region;
}

/**
 * One page at a time of a list that has cursors.
 * @param {(cursor: string | undefined) => Promise<Row>} load
 * @param {(page: Row, reload: () => void) => Child} show
 */
export function paged(load, show) {
  /** @type {string[]} */
  const cursors = [];
  /** @type {number | undefined} */
  let total;
  const region = live(async (reload) => {
    const trail = [...cursors];
    const page = await load(trail.at(-1));
    if (!trail.length) total = page.total;
    /** @param {string} text @param {string[] | false} target */
    const turn = (text, target) => {
      const control = button(
        text,
        () => {
          cursors.splice(0, Infinity, ...(target || []));
          reload();
          if (region.getBoundingClientRect().top < 0) region.scrollIntoView();
        },
        'small',
      );
      control.disabled = !target;
      return control;
    };
    const number = trail.length + 1;
    return [
      show(page, reload),
      (page.next || trail.length > 0) &&
        h(
          'nav',
          'pager',
          h(
            'span',
            'muted',
            t(`第 ${number} 页`, `Page ${number}`),
            total ? t(`，共 ${count(total)} 条`, ` of ${count(total)} rows`) : null,
          ),
          turn(t('上一页', 'Previous'), trail.length > 0 && trail.slice(0, -1)),
          turn(t('下一页', 'Next'), page.next ? [...trail, page.next] : false),
        ),
    ];
  });
  return region;
}

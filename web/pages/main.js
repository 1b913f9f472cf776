// Starts the console, and draws the page for each place.
import {language, t} from '../core/language.js';
import {currentPlace, href, leavePage, redraw} from '../core/router.js';
import {hasRole, isSignedIn, lock, resume, session, signInByLink} from '../core/session.js';
import {credentials, hasDrafts, isIdle, noteActivity} from '../core/storage.js';
import {fill, h} from '../ui/dom.js';
import {live} from '../ui/loading.js';
import {empty, failure, link, notice} from '../ui/widgets.js';
import {isShown, masthead, PAGES} from './shell.js';
import {firstStepPage, signInPage} from './sign-in.js';

const IDLE_CHECK_MS = 15000;

/** @type {() => Child} why the reader has to sign in */
let explanation = () => null;

/** @param {Place} place */
function content(place) {
  const page = PAGES.get(place.page);
  if (!page || !isShown(page)) {
    return empty(
      t('没有这个页面，或当前账号无权查看', 'There is no such page for your role'),
      link(t('返回首页', 'Go to the first page'), '#/'),
    );
  }
  // A menu that redraws the page keeps the focus, so that arrow keys can run through it.
  const {activeElement} = document;
  const menuName = activeElement instanceof HTMLSelectElement && activeElement.name;
  return live(async () => {
    const view = h('div', '', await page.draw(place));
    [...view.querySelectorAll('select')]
      .find(({name}) => name === menuName)
      ?.setAttribute('data-start', '');
    return view;
  });
}

function draw() {
  leavePage();
  document.documentElement.lang = language === 'zh' ? 'zh-CN' : 'en';
  if (!isSignedIn() || session.self.needs) {
    document.title = t('登录 · 随访', 'Sign in · suifang');
    fill(document.body, isSignedIn() ? firstStepPage() : signInPage(explanation()));
    document.querySelector('input')?.focus();
    return;
  }
  explanation = () => null;
  if (!currentPlace().page) {
    const first = hasRole('clinic') ? 'today' : hasRole('auditor') ? 'audit' : 'dashboard';
    history.replaceState(null, '', href(first));
  }
  const place = currentPlace();
  // The title is kept in the browser's history, so it never names a patient.
  const title = PAGES.get(place.page)?.title();
  document.title = [title, t('随访', 'suifang')].filter(Boolean).join(' · ');
  const main = h('main', {tabindex: -1}, content(place));
  fill(document.body, masthead(place), main, document.querySelector('.toast'));
  scrollTo(0, 0);
  main.focus({preventScroll: true});
}

async function arrive() {
  const code = /^#code=(.*)/.exec(location.hash)?.[1];
  if (code !== undefined) history.replaceState(null, '', location.pathname);
  try {
    if (code) await signInByLink(code);
    else if (!isSignedIn() && credentials()) await resume();
  } catch (error) {
    explanation = () => failure(error);
  }
  draw();
}

/** @param {() => string} reason */
function lockOut(reason) {
  const wasSignedIn = isSignedIn();
  lock();
  if (!wasSignedIn) return;
  explanation = () => notice('info', reason());
  redraw();
}

function lockIfIdle() {
  if (isIdle(session.self.policy?.idle_seconds))
    lockOut(() => t('长时间未操作，请重新登录。', 'You were away for a while. Sign in again.'));
}

addEventListener('hashchange', arrive);
addEventListener('unauthorized', () =>
  lockOut(() => t('登录已失效，请重新登录。', 'Your session or token has ended. Sign in again.')),
);
addEventListener('beforeunload', (event) => hasDrafts() && event.preventDefault());
for (const kind of ['keydown', 'pointerdown', 'wheel']) {
  addEventListener(
    kind,
    () => {
      lockIfIdle();
      if (isSignedIn()) noteActivity();
    },
    {capture: true, passive: true},
  );
}
addEventListener('keydown', (event) => {
  const isTyping =
    event.target instanceof Element && event.target.matches('input, textarea, select');
  if (event.key !== '/' || isTyping || !isSignedIn()) return;
  event.preventDefault();
  location.hash = href('patients');
  document.getElementById('search')?.focus();
});
setInterval(lockIfIdle, IDLE_CHECK_MS);
lockIfIdle();
arrive();

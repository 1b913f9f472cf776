// The table of pages, and the bar above them all.
import {auditView} from '../admin/audit.js';
import {adminPage} from '../admin/page.js';
import {referencePage} from '../admin/reference.js';
import {sqlPage} from '../admin/sql.js';
import {roleText} from '../core/format.js';
import {switchLanguage, t} from '../core/language.js';
import {go, href, redraw} from '../core/router.js';
import {hasRole, hospitalName, session, signOut} from '../core/session.js';
import {hasDrafts} from '../core/storage.js';
import {correctionPage, enrolmentPage, newRecordPage} from '../form/page.js';
import {importPage} from '../importing/page.js';
import {patientPage} from '../patient/page.js';
import {recordPage} from '../patient/record.js';
import {searchPage} from '../patient/search.js';
import {handOversPage} from '../roster/hand-overs.js';
import {rosterPage} from '../roster/page.js';
import {waitingBadge} from '../roster/requests.js';
import {accountsView} from '../staff/accounts.js';
import {ownAccountPage} from '../staff/own-account.js';
import {ask} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {live} from '../ui/loading.js';
import {button} from '../ui/widgets.js';
import {cohortPage, dashboardPage} from './dashboard.js';
import {todayPage} from './today.js';

/** @type {Role[]} */
const READERS = ['admin', 'clinic', 'analyst'];
/** @type {Role[]} */
const EDITORS = ['admin', 'clinic'];

/**
 * @typedef {object} Page
 * @property {() => string} title
 * @property {Role[]} roles whom it is shown to; the server decides what they may do
 * @property {() => boolean} [when] a further condition for that
 * @property {(place: Place) => Child | Promise<Child>} draw
 * @property {() => Child} [badge] what follows its title in the menu
 * @property {string} [under] its entry in the menu, if it has none of its own
 */

/** @type {Map<string, Page>} */
export const PAGES = new Map(
  Object.entries({
    today: {title: () => t('今日', 'Today'), roles: READERS, draw: todayPage},
    patients: {title: () => t('患者', 'Patients'), roles: EDITORS, draw: searchPage},
    new: {title: () => t('新建随访', 'New follow-up'), roles: EDITORS, draw: newRecordPage},
    roster: {title: () => t('名册', 'Roster'), roles: READERS, draw: rosterPage},
    transfers: {
      title: () => t('交接', 'Hand-overs'),
      roles: EDITORS,
      draw: handOversPage,
      badge: waitingBadge,
    },
    dashboard: {title: () => t('统计', 'Dashboard'), roles: READERS, draw: dashboardPage},
    import: {title: () => t('导入', 'Import'), roles: EDITORS, draw: importPage},
    sql: {title: () => 'SQL', roles: ['admin', 'analyst'], draw: sqlPage},
    admin: {title: () => t('管理', 'Admin'), roles: ['admin'], draw: adminPage},
    accounts: {
      title: () => t('账号', 'Accounts'),
      roles: ['clinic'],
      when: () => session.self.manages_users,
      draw: () => live(accountsView),
    },
    audit: {
      title: () => t('审计', 'Audit'),
      roles: ['auditor'],
      draw: (/** @type {Place} */ {query}) => auditView(redraw, query),
    },
    me: {
      title: () => t('我的账号', 'My account'),
      roles: [...READERS, 'auditor'],
      when: () => 'username' in session.self,
      draw: ownAccountPage,
      under: 'me',
    },
    api: {title: () => 'API', roles: ['admin', 'analyst'], draw: referencePage},
    patient: {
      title: () => t('患者', 'Patient'),
      roles: READERS,
      draw: patientPage,
      under: 'patients',
    },
    record: {title: () => t('记录', 'Record'), roles: READERS, draw: recordPage, under: 'patients'},
    correct: {
      title: () => t('更正', 'Correct'),
      roles: EDITORS,
      draw: correctionPage,
      under: 'patients',
    },
    enrol: {
      title: () => t('登记患者', 'Enrol'),
      roles: EDITORS,
      draw: enrolmentPage,
      under: 'roster',
    },
    cohort: {title: () => t('名单', 'List'), roles: READERS, draw: cohortPage, under: 'dashboard'},
  }),
);

/** @param {Page} page */
export const isShown = ({roles, when = () => true}) => hasRole(...roles) && when();

export function languageButton() {
  const control = button(
    t('English', '中文'),
    () => {
      switchLanguage();
      redraw();
    },
    'quiet',
  );
  control.lang = t('en', 'zh-CN');
  return control;
}

export const brand = () =>
  h(
    'a',
    {class: 'brand', href: '#/'},
    h('img', {src: '/web/style/icon.svg', alt: ''}),
    t('随访', 'suifang'),
  );

function confirmSignOut() {
  const title = t('退出', 'Sign out');
  const leave = async () => {
    signOut();
    go('#/');
  };
  const warning = t(
    '还有未保存的表单，退出后将被清除。',
    'A form is not saved yet. Signing out discards it.',
  );
  if (hasDrafts()) ask(title, h('p', '', warning), leave);
  else leave();
}

/** @param {Place} place */
export function masthead(place) {
  const current = PAGES.get(place.page)?.under ?? place.page;
  const menu = [...PAGES].filter(([, page]) => !page.under && isShown(page));
  const {role, hospital, username, name} = session.self;
  return h(
    'header',
    'masthead',
    brand(),
    h(
      'nav',
      {'aria-label': t('主菜单', 'Main menu')},
      menu.map(([key, page]) =>
        h(
          'a',
          {href: href(key), 'aria-current': key === current && 'page'},
          page.title(),
          page.badge?.(),
        ),
      ),
    ),
    h(
      'div',
      'actions',
      username
        ? h('a', {class: 'who', href: href('me'), title: t('我的账号', 'My account')}, name)
        : h('span', 'muted who', hospital ? hospitalName(hospital) : roleText(role)),
      languageButton(),
      button(t('退出', 'Sign out'), confirmSignOut, 'quiet'),
    ),
  );
}

// The operator's pages, one to a tab.
import {t} from '../core/language.js';
import {href} from '../core/router.js';
import {accountsView} from '../staff/accounts.js';
import {live} from '../ui/loading.js';
import {heading, tabs} from '../ui/widgets.js';
import {alertsView} from './alerts.js';
import {auditView} from './audit.js';
import {hospitalsView} from './hospitals.js';
import {indexesView} from './indexes.js';
import {jobsView} from './jobs.js';
import {shardsView} from './shards.js';
import {tokensView} from './tokens.js';

/** @type {[name: string, title: () => string, view: (reload: () => void, query: Place['query']) => Promise<Child>][]} */
const VIEWS = [
  ['shards', () => t('分片', 'Shards'), shardsView],
  ['alerts', () => t('告警', 'Alerts'), alertsView],
  ['jobs', () => t('任务', 'Jobs'), jobsView],
  ['indexes', () => t('索引', 'Indexes'), indexesView],
  ['accounts', () => t('账号', 'Accounts'), accountsView],
  ['tokens', () => t('令牌', 'Tokens'), tokensView],
  ['hospitals', () => t('机构', 'Hospitals'), hospitalsView],
  ['audit', () => t('审计', 'Audit'), auditView],
];

/** @param {Place} place */
export function adminPage({part, query}) {
  const [current, , view] = VIEWS.find(([name]) => name === part) ?? VIEWS[0];
  return [
    heading(t('系统管理', 'Admin')),
    tabs(
      current,
      VIEWS.map(([name, title]) => [name, title(), href(`admin/${name}`)]),
    ),
    live((reload) => view(reload, query)),
  ];
}

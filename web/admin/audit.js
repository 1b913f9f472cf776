// The audit trail: who did what to whose records.
import {get} from '../core/api.js';
import {count, NOTHING} from '../core/format.js';
import {say, t} from '../core/language.js';
import {go, href, hrefWith} from '../core/router.js';
import {hasRole} from '../core/session.js';
import {h} from '../ui/dom.js';
import {paged} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {aside, badge, card, empty, labelled, link, select} from '../ui/widgets.js';

const PATIENTS_SHOWN = 3;

const ACTIONS = {
  read: ['查看', 'Read'],
  write: ['写入', 'Write'],
  refused: ['被拒绝', 'Refused'],
  export: ['导出', 'Export'],
  import: ['导入', 'Import'],
  undo: ['撤销导入', 'Undo'],
  erase: ['删除患者', 'Erase'],
  restrict: ['限制处理', 'Restrict'],
  lift: ['解除', 'Lift'],
  admin: ['管理', 'Admin'],
  session: ['登录与密码', 'Sign-in'],
  lost: ['日志缺失', 'Entries lost'],
};

/** @param {Row} entry */
function patientsOf({patients, bulk}) {
  if (bulk) return t('批量', 'In bulk');
  const links = patients
    .slice(0, PATIENTS_SHOWN)
    .map((/** @type {string} */ handle) => [
      link(
        h('code', '', handle.slice(0, 6)),
        hasRole('admin') ? href(`patient/${handle}`) : hrefWith({patient: handle}),
      ),
      ' ',
    ]);
  return patients.length
    ? [links, patients.length > PATIENTS_SHOWN && `+${patients.length - PATIENTS_SHOWN}`]
    : NOTHING;
}

/** @param {Row} page */
const entryTable = ({entries}) =>
  entries.length
    ? table(
        [
          column(
            t('时间', 'Time'),
            ({time}) => h('span', 'figure', time.slice(0, 19).replace('T', ' ')),
            'main',
          ),
          column(t('操作者', 'Who'), ({token, author, address}) => [
            author ? link(author, hrefWith({token: token || 'local'})) : t('未知', 'Unknown'),
            aside(address),
          ]),
          column(t('操作', 'Action'), ({action, status, shared_history, account}) => [
            badge(status ? 'bad' : 'plain', [say(ACTIONS, action), status && ` ${status}`]),
            account && aside(t('账号：', 'Account: ') + account),
            shared_history && aside(t('含外院记录', 'With shared history')),
          ]),
          column(t('接口', 'Route'), ({route}) => route && h('code', '', route)),
          column(
            t('记录数', 'Records'),
            ({records, requests}) =>
              requests
                ? t(`${count(requests)} 次请求`, `${count(requests)} requests`)
                : count(records),
            'number',
          ),
          column(t('患者', 'Patients'), patientsOf),
        ],
        entries,
      )
    : empty(t('没有符合条件的记录', 'No entry matches'));

/** An auditor reads nothing but the trail, and so chooses an author from it. @param {string} [chosen] */
async function authorChoices(chosen) {
  if (!hasRole('admin')) return chosen && chosen !== 'local' ? [[chosen, `#${chosen}`]] : [];
  const [{users}, {tokens}] = await Promise.all([get('/v1/users'), get('/v1/tokens')]);
  return [...users, ...tokens].map(({id, name = ''}) => [String(id), `#${id} ${name}`]);
}

/** @param {() => void} _ @param {Place['query']} query */
export async function auditView(_, query) {
  const {patient, token, action, to} = query;
  /** @param {string} text @param {string} name @param {string[][]} choices */
  const filter = (text, name, choices) =>
    labelled(
      text,
      select(name, [['', t('全部', 'All')], ...choices], query[name], (value) =>
        go(hrefWith({[name]: value})),
      ),
    );
  const day = h('input', {
    type: 'date',
    value: to,
    onblur: () => day.value === (to ?? '') || go(hrefWith({to: day.value})),
  });
  return card(
    [
      t('审计日志', 'Audit trail'),
      patient && filter(t('患者', 'Patient'), 'patient', [[patient, patient.slice(0, 6)]]),
      filter(t('操作者', 'Who'), 'token', [
        ['local', t('服务器本机', 'The server’s own account')],
        ...(await authorChoices(token)),
      ]),
      filter(
        t('操作', 'Action'),
        'action',
        Object.keys(ACTIONS).map((name) => [name, say(ACTIONS, name)]),
      ),
      labelled(t('截至', 'Up to'), day),
    ],
    paged(
      (cursor) => get('/v1/audit', {patient, token, action, to, cursor, limit: 50}),
      entryTable,
    ),
  );
}

// People's accounts, for an admin or for a manager of those below.
import {bindings, resumeButton, showOnce} from '../admin/tokens.js';
import {get, send} from '../core/api.js';
import {dotted, NOTHING, roleText, when} from '../core/format.js';
import {t} from '../core/language.js';
import {hasRole, hospitalName, session} from '../core/session.js';
import {ask} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {live} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {aside, badge, button, card, empty, input, labelled, select} from '../ui/widgets.js';
import {policyCard} from './policy.js';

const ROWS_SHOWN = 100;

let sought = ''; // outlasts a reload of the list, and is never in the address

/** @param {Row} account */
const pathOf = ({username}) => `/v1/users/${encodeURIComponent(username)}`;

/** @param {Row} account */
const showPassword = ({name, username, password}) =>
  showOnce(
    t(`${name}（${username}）的初始密码`, `First password of ${name} (${username})`),
    password,
  );

/** @param {string} role @param {Row} account */
const rights = (role, account) =>
  role === 'clinic' && [
    bindings(role, account),
    h(
      'label',
      'check',
      h('input', {type: 'checkbox', name: 'manages', checked: account.manages_users}),
      t('可管理本机构及下级机构的账号', 'May manage the accounts of its hospital and below'),
    ),
  ];

/** @param {Row} account with no username for a new one @param {() => void} reload */
function askForSettings(account, reload) {
  const isNew = !account.username;
  const bound = h('div', 'stack', rights(account.role, account));
  const roles = ['clinic', 'analyst', 'auditor', 'admin'].map((role) => [role, roleText(role)]);
  ask(
    isNew ? t('新建账号', 'Add an account') : t('保存修改', 'Save changes'),
    [
      isNew &&
        labelled(
          t('用户名（拼音或手机号）', 'Username'),
          input({name: 'username', required: true, autocapitalize: 'off'}),
        ),
      labelled(t('姓名', 'Name'), input({name: 'name', required: true, value: account.name})),
      hasRole('admin') &&
        labelled(
          t('角色', 'Role'),
          select('role', roles, account.role, (role) => fill(bound, rights(role, account))),
        ),
      bound,
    ],
    async ({shared, manages, ...texts}) => {
      const json = {role: 'clinic', ...texts, shared_history: !!shared, manages_users: !!manages};
      if (isNew) showPassword(await send('POST', '/v1/users', {json}));
      else await send('PUT', pathOf(account), {json});
      reload();
    },
    'primary',
  );
}

/** @param {Row} account @param {() => void} reload */
function actionsOn(account, reload) {
  const path = pathOf(account);
  /** @param {string} title @param {string} effect @param {() => Promise<unknown>} run */
  const confirmed = (title, effect, run) => {
    const content = [h('strong', '', dotted(account.name, account.username)), h('p', '', effect)];
    return button(title, () => ask(title, content, () => run().then(reload), 'primary'), 'small');
  };
  const enable = () => send('POST', `${path}/enable`);
  if (account.disabled) {
    const effect = t('可用原密码重新登录。', 'The old password will work again.');
    return confirmed(t('启用', 'Enable'), effect, enable);
  }
  return [
    account.suspended &&
      hasRole('admin') &&
      resumeButton(t('恢复', 'Resume'), {ids: [account.id]}, reload),
    button(t('修改', 'Edit'), () => askForSettings(account, reload), 'small'),
    confirmed(
      t('解锁', 'Unlock'),
      t('清除输错密码的次数，密码不变。', 'Failed attempts are forgotten. The password stays.'),
      enable,
    ),
    confirmed(
      t('重置密码', 'Reset password'),
      t('原密码立即失效，并退出所有登录。', 'The password stops working, and every session ends.'),
      () => send('POST', `${path}/password`).then(showPassword),
    ),
    account.second_factor &&
      confirmed(
        t('解除验证码', 'Remove code'),
        t(
          '用于手机丢失。请先核实是本人提出的。',
          'For a lost phone. First make sure who is asking.',
        ),
        () => send('DELETE', `${path}/second-factor`),
      ),
    confirmed(
      t('停用', 'Disable'),
      t(
        '立即退出所有登录。已录入的记录保留。医生名下的患者，请在“名册”中批量移交。',
        'Every session ends at once. The records stay. Reassign a doctor’s patients under Roster.',
      ),
      () => send('DELETE', path),
    ),
  ];
}

/** @param {Row} account */
function stateOf({disabled, suspended, password_changed, second_factor}) {
  if (disabled) return [badge('plain', t('已停用', 'Disabled')), aside(when(disabled))];
  if (suspended) return badge('warn', t('已暂停', 'Suspended'));
  if (!password_changed) return badge('info', t('待改初始密码', 'First password'));
  return [badge('good', t('正常', 'Active')), second_factor && aside(t('有验证码', 'With a code'))];
}

/** @param {Row} account */
const placeOf = ({role, hospital}) => (hospital ? hospitalName(hospital) : roleText(role));

/** @param {Row[]} accounts @param {() => void} reload */
function accountTable(accounts, reload) {
  const found = accounts.filter((account) =>
    dotted(account.name, account.username, placeOf(account)).toLowerCase().includes(sought),
  );
  if (!found.length) return empty(t('没有账号', 'No accounts'));
  const columns = [
    column(t('姓名', 'Name'), ({name, username}) => [name, aside(username)], 'main'),
    column(t('机构或角色', 'Hospital or role'), (account) => [
      placeOf(account),
      aside(
        dotted(
          account.manages_users && t('管理账号', 'manages accounts'),
          account.shared_history && t('可看外院记录', 'shared history'),
        ),
      ),
    ]),
    column(t('最近登录', 'Last sign-in'), ({signed_in}) => (signed_in ? when(signed_in) : NOTHING)),
    column(t('状态', 'State'), stateOf),
    column(
      '',
      (account) =>
        account.id === session.self.id ? aside(t('本人', 'You')) : actionsOn(account, reload),
      'actions',
    ),
  ];
  const more = found.length - ROWS_SHOWN;
  return [
    table(columns, found.slice(0, ROWS_SHOWN)),
    more > 0 && aside(t(`另有 ${more} 个，请查找。`, `${more} more. Search to find them.`)),
  ];
}

/** @param {() => void} reload */
export async function accountsView(reload) {
  const accounts = (await get('/v1/users')).users.reverse();
  const list = h('div', 'accounts', accountTable(accounts, reload));
  const search = input({type: 'search', value: sought});
  search.addEventListener('input', () => {
    sought = search.value.trim().toLowerCase();
    fill(list, accountTable(accounts, reload));
  });
  const blank = {role: 'clinic', hospital: session.self.hospital};
  return [
    card(
      [
        t('账号', 'Accounts'),
        labelled(t('查找', 'Find'), search),
        button(t('新建账号', 'Add an account'), () => askForSettings(blank, reload), 'primary'),
      ],
      list,
    ),
    hasRole('admin') && live(policyCard),
  ];
}

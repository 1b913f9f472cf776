// Listing, making, revoking and resuming tokens.
import {get, send, serverNow} from '../core/api.js';
import {dotted, roleText, when} from '../core/format.js';
import {t} from '../core/language.js';
import {hospitalChoices, hospitalName, session} from '../core/session.js';
import {ask, dialog} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {aside, badge, button, card, input, labelled, select} from '../ui/widgets.js';

/** @param {string} title @param {string} secret */
export function showOnce(title, secret) {
  const box = dialog(
    title,
    h(
      'div',
      'stack',
      h(
        'p',
        '',
        t('请现在复制并交给使用者，它不会再次显示。', 'Copy it now. It will not be shown again.'),
      ),
      h('code', 'token', secret),
      h(
        'div',
        'actions',
        button(t('完成', 'Done'), () => box.close(), 'primary'),
      ),
    ),
  );
}

/** What a role is bound to. @param {string} role @param {Row} [chosen] */
export function bindings(role, chosen = {}) {
  const hospitals = hospitalChoices();
  // One that was given by another of its names must not turn into the first in the menu.
  if (chosen.hospital && !hospitals.some(([text]) => text === chosen.hospital))
    hospitals.push([chosen.hospital, chosen.hospital]);
  const hospital = labelled(
    t('机构', 'Hospital'),
    hospitals.length
      ? select('hospital', hospitals, chosen.hospital)
      : input({name: 'hospital', required: true}),
  );
  if (role === 'device') {
    return [
      hospital,
      labelled(t('患者身份证号', 'Patient’s ID number'), input({name: 'patient', required: true})),
    ];
  }
  return (
    role === 'clinic' && [
      hospital,
      h(
        'label',
        'check',
        h('input', {type: 'checkbox', name: 'shared', checked: chosen.shared_history}),
        t(
          '可查看本机构患者在其他机构的记录',
          'May read its patients’ records from other hospitals',
        ),
      ),
    ]
  );
}

/** @param {() => void} reload */
function askToCreate(reload) {
  const bound = h('div', 'stack', bindings('clinic'));
  const roles = ['clinic', 'analyst', 'device', 'monitor', 'auditor', 'admin'].map((role) => [
    role,
    roleText(role),
  ]);
  ask(
    t('生成令牌', 'Make a token'),
    [
      labelled(t('名称', 'Name'), input({name: 'name', required: true})),
      labelled(
        t('角色', 'Role'),
        select('role', roles, 'clinic', (role) => fill(bound, bindings(role))),
      ),
      bound,
      labelled(
        t('有效期至（可不填）', 'Last day (optional)'),
        input({name: 'expires', placeholder: t('年-月-日', 'YYYY-MM-DD')}),
      ),
    ],
    async ({shared, ...grant}) => {
      const json = {...grant, shared_history: shared && true};
      showOnce(
        t('令牌已生成', 'The token is made'),
        (await send('POST', '/v1/tokens', {json})).token,
      );
      reload();
    },
    'primary',
  );
}

/** @param {Row} token */
const hasExpired = ({expires}) => Date.parse(expires) <= serverNow();

/** @param {Row} token */
function stateOf(token) {
  if (token.revoked) return [badge('plain', t('已撤销', 'Revoked')), aside(when(token.revoked))];
  if (token.suspended && !hasExpired(token)) {
    return [badge('warn', t('已暂停', 'Suspended')), aside(when(token.suspended))];
  }
  const state = hasExpired(token)
    ? badge('plain', t('已过期', 'Expired'))
    : badge('good', t('有效', 'Valid'));
  return [state, token.expires && aside(t('至 ', 'Until ') + when(token.expires))];
}

/** @param {string} title @param {{ids?: number[]}} json @param {() => void} reload */
export function resumeButton(title, json, reload) {
  const caution = t(
    '还原备份时没有可用的台账，无法得知备份之后撤销过哪些令牌、停用过哪些账号、改过哪些密码。请先撤销或停用不应再使用的令牌和账号。',
    'The store was restored without a ledger, so it cannot know which tokens were revoked, accounts disabled or passwords changed after the backup. First stop any that should no longer work.',
  );
  const resume = () => send('POST', '/v1/tokens/resume', {json}).then(reload);
  return button(title, () => ask(title, h('p', '', caution), resume, 'primary'), 'small');
}

/** @param {() => void} reload */
export async function tokensView(reload) {
  const {tokens} = await get('/v1/tokens');
  /** @param {Row} token */
  const revoke = ({id, name}) =>
    button(
      t('撤销', 'Revoke'),
      () =>
        ask(
          t('撤销令牌', 'Revoke the token'),
          h(
            'p',
            '',
            dotted(`#${id}`, name),
            t('：将立即失效，且不能恢复。', ' stops working at once, for good.'),
          ),
          () => send('DELETE', `/v1/tokens/${id}`).then(reload),
        ),
      'small',
    );
  return card(
    [
      t('令牌', 'Tokens'),
      tokens.some((/** @type {Row} */ token) => token.suspended) &&
        resumeButton(t('全部恢复', 'Resume all'), {}, reload),
      button(t('生成令牌', 'Make a token'), () => askToCreate(reload), 'primary'),
    ],
    table(
      [
        column(t('名称', 'Name'), ({id, name}) => dotted(`#${id}`, name), 'main'),
        column(t('角色', 'Role'), ({role, hospital, shared_history}) => [
          roleText(role),
          aside(
            dotted(
              hospital && hospitalName(hospital),
              shared_history && t('可看外院记录', 'shared history'),
            ),
          ),
        ]),
        column(t('生成时间', 'Made'), ({created}) => when(created)),
        column(t('状态', 'State'), stateOf),
        column(
          '',
          (token) =>
            token.id === session.self.id
              ? aside(t('正在使用', 'In use here'))
              : !token.revoked &&
                !hasExpired(token) && [
                  token.suspended && resumeButton(t('恢复', 'Resume'), {ids: [token.id]}, reload),
                  revoke(token),
                ],
          'actions',
        ),
      ],
      tokens.reverse(),
    ),
  );
}

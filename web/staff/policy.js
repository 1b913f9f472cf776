// The rules for passwords and sessions.
import {get, send} from '../core/api.js';
import {say, t} from '../core/language.js';
import {ask} from '../ui/actions.js';
import {button, card, facts, input, labelled, select} from '../ui/widgets.js';

/** @type {[name: string, title: () => string, unit: number][]} */
const NUMBERS = [
  ['password_length', () => t('密码最少位数', 'Shortest password'), 1],
  ['password_kinds', () => t('密码至少包含几种字符', 'Kinds of character'), 1],
  ['password_days', () => t('密码有效天数（0 为不限）', 'Days that it lasts (0 for ever)'), 1],
  ['first_password_seconds', () => t('初始密码有效天数', 'Days that a first one lasts'), 86400],
  ['attempts', () => t('连续输错几次后锁定', 'Failures before a lock'), 1],
  ['lock_seconds', () => t('锁定分钟数', 'Minutes locked'), 60],
  ['idle_seconds', () => t('未操作几分钟后退出', 'Idle minutes before sign-out'), 60],
  ['session_seconds', () => t('一次登录最长小时数', 'Longest session, in hours'), 3600],
];

const FACTORS = {
  optional: ['自愿', 'Optional'],
  admins: ['管理员、账号管理人和审计员必须', 'Required of admins, managers and auditors'],
  everyone: ['所有人必须', 'Required of everyone'],
};

/** @param {() => void} reload */
export async function policyCard(reload) {
  const policy = await get('/v1/sign-in-policy');
  const factorTitle = t('动态验证码', 'Second factor');
  /** @param {Record<string, string>} values */
  const save = (values) => {
    const numbers = NUMBERS.map(([name, , unit]) => [name, Math.round(+values[name] * unit)]);
    const json = {...values, ...Object.fromEntries(numbers)};
    return send('PUT', '/v1/sign-in-policy', {json}).then(reload);
  };
  const edit = () =>
    ask(
      t('修改登录规则', 'Change the rules'),
      [
        NUMBERS.map(([name, title, unit]) =>
          labelled(
            title(),
            input({name, type: 'number', step: 'any', required: true, value: policy[name] / unit}),
          ),
        ),
        labelled(
          factorTitle,
          select(
            'second_factor',
            Object.keys(FACTORS).map((name) => [name, say(FACTORS, name)]),
            policy.second_factor,
          ),
        ),
      ],
      save,
      'primary',
    );
  return card(
    [t('登录规则', 'Rules for signing in'), button(t('修改', 'Change'), edit)],
    facts([
      ...NUMBERS.map(([name, title, unit]) => [title(), `${+(policy[name] / unit).toFixed(2)}`]),
      [factorTitle, say(FACTORS, policy.second_factor)],
    ]),
  );
}

// One's own password and second factor.
import {send} from '../core/api.js';
import {dotted, roleText} from '../core/format.js';
import {t} from '../core/language.js';
import {pageSignal, redraw} from '../core/router.js';
import {hospitalName, session, signInByToken} from '../core/session.js';
import {action, form, submit, toast} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {aside, badge, card, heading, input, labelled} from '../ui/widgets.js';

/** @param {string} name */
export const passwordInput = (name) => input({name, type: 'password', required: true});

/** @param {boolean} required */
export const codeInput = (required) => input({name: 'code', inputmode: 'numeric', required});

/**
 * Either change ends every session of the account, and begins a new one for this tab.
 * @param {string} part @param {Row} json @param {string} done
 */
async function change(part, json, done) {
  await signInByToken((await send('PUT', `/v1/users/self/${part}`, {json})).token);
  toast(done);
  redraw();
}

const currentPassword = () => labelled(t('当前密码', 'Current password'), passwordInput('current'));

export function passwordCard() {
  const {password_length: length, password_kinds: kinds} = session.self.policy;
  const [chosen, again] = [passwordInput('password'), passwordInput('again')];
  for (const box of [chosen, again]) {
    box.addEventListener('input', () =>
      again.setCustomValidity(
        again.value === chosen.value ? '' : t('两次输入的密码不一致', 'The two passwords differ'),
      ),
    );
  }
  return card(
    t('修改密码', 'Change your password'),
    form(
      'stack',
      ({current, password}) =>
        change('password', {current, password}, t('密码已修改', 'Your password is changed')),
      currentPassword(),
      labelled(t('新密码', 'New password'), chosen),
      aside(
        t(
          `至少 ${length} 位，包含小写字母、大写字母、数字、符号中的至少 ${kinds} 种。不能含有用户名或 123456 之类容易猜到的内容。`,
          `At least ${length} characters, with ${kinds} of these: small letters, capitals, digits and other signs. It must not hold your username, or a part such as 123456.`,
        ),
      ),
      labelled(t('再次输入新密码', 'The new password again'), again),
      submit(t('修改密码', 'Change password')),
    ),
  );
}

/** @param {Row} offer */
function factorForm({secret, qr}) {
  const src = URL.createObjectURL(new Blob([qr], {type: 'image/svg+xml'}));
  pageSignal().addEventListener('abort', () => URL.revokeObjectURL(src));
  return form(
    'stack',
    (proof) =>
      change(
        'second-factor',
        {...proof, secret},
        t('动态验证码已启用', 'Your second factor is set up'),
      ),
    h(
      'p',
      '',
      t(
        '用手机上的身份验证器扫描二维码，或手动输入下面的密钥。',
        'Scan this with an authenticator app on your phone, or type in the key below.',
      ),
    ),
    h('div', 'qr', h('img', {src, alt: t('二维码', 'QR code')})),
    h('code', 'token', secret),
    labelled(t('手机上显示的 6 位验证码', 'The six digits that it shows'), codeInput(true)),
    currentPassword(),
    submit(t('启用', 'Turn on')),
  );
}

export function factorCard() {
  const isOn = session.self.second_factor;
  /** @type {HTMLElement} */
  const region = h(
    'div',
    'stack',
    h(
      'p',
      '',
      t(
        '启用后，登录时除密码外还要输入手机上显示的验证码。手机丢失时请联系管理员。',
        'With it, signing in takes a code from your phone as well as your password. If you lose the phone, ask whoever manages your account.',
      ),
    ),
    action(isOn ? t('更换手机', 'Move to another phone') : t('开始设置', 'Set up'), async () =>
      fill(region, factorForm(await send('POST', '/v1/users/self/second-factor'))),
    ),
  );
  return card([t('动态验证码', 'Second factor'), isOn && badge('good', t('已启用', 'On'))], region);
}

export function ownAccountPage() {
  const {name, username, role, hospital} = session.self;
  return h(
    'div',
    'own-account',
    heading(name, dotted(username, hospital ? hospitalName(hospital) : roleText(role))),
    passwordCard(),
    factorCard(),
  );
}

// Asks for a username and a password, or for a token.
import {t} from '../core/language.js';
import {redraw} from '../core/router.js';
import {session, signIn, signInByToken, signOut} from '../core/session.js';
import {codeInput, factorCard, passwordCard, passwordInput} from '../staff/own-account.js';
import {form, submit} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {aside, button, card, input, labelled, notice} from '../ui/widgets.js';
import {brand, languageButton} from './shell.js';

/** @param {Child} actions @param {...Child} content */
const frame = (actions, ...content) =>
  h(
    'main',
    'sign-in',
    h('header', 'heading', brand(), h('div', 'actions', languageButton(), actions)),
    content,
  );

/** @param {Child} explanation */
export const signInPage = (explanation) =>
  frame(
    null,
    card(
      null,
      form(
        'stack',
        (proof) => signIn(proof).then(redraw),
        h('h1', '', t('高血压随访管理', 'Hypertension follow-up')),
        explanation,
        labelled(
          t('用户名', 'Username'),
          input({name: 'username', required: true, autocapitalize: 'off'}),
        ),
        labelled(t('密码', 'Password'), passwordInput('password')),
        labelled(t('动态验证码（未设置的不填）', 'Code, if you have set one up'), codeInput(false)),
        submit(t('登录', 'Sign in')),
        aside(
          t(
            '忘记密码请联系管理员。关闭本页或长时间未操作后需重新登录。',
            'If you forget your password, ask whoever manages your account. Closing this tab, or leaving it idle, signs you out.',
          ),
        ),
      ),
    ),
    form(
      'by-token',
      ({token = ''}) => signInByToken(token).then(redraw),
      // Masked by its style, so that no browser offers to save it.
      labelled(
        t('或使用访问令牌', 'Or an access token'),
        input({name: 'token', class: 'secret', required: true, autocapitalize: 'off'}),
      ),
      submit(t('用令牌登录', 'Use the token'), ''),
    ),
  );

/** What a session must do before it may do anything else. */
export function firstStepPage() {
  const leave = () => {
    signOut();
    redraw();
  };
  const isPassword = session.self.needs === 'password';
  return frame(
    button(t('退出', 'Sign out'), leave, 'quiet'),
    notice(
      'info',
      isPassword
        ? t(
            '您的密码是初始密码或已到期，请先修改。',
            'Your password is a first one, or has run out.',
          )
        : t('按照规定，请先设置动态验证码。', 'Your account must have a second factor.'),
    ),
    isPassword ? passwordCard() : factorCard(),
  );
}

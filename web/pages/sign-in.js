// Asks for a token.
import {t} from '../core/language.js';
import {redraw} from '../core/router.js';
import {signIn} from '../core/session.js';
import {form, submit} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {aside, card, input, labelled} from '../ui/widgets.js';
import {brand, languageButton} from './shell.js';

/** @param {Child} explanation */
export const signInPage = (explanation) =>
  h(
    'main',
    'sign-in',
    h('header', 'heading', brand(), languageButton()),
    card(
      null,
      form(
        'stack',
        ({token = ''}) => signIn(token).then(redraw),
        h('h1', '', t('高血压随访管理', 'Hypertension follow-up')),
        explanation,
        // Masked by its style: a browser would offer to save a password on a shared computer.
        labelled(
          t('访问令牌', 'Access token'),
          input({name: 'token', class: 'secret', required: true, autocapitalize: 'off'}),
        ),
        submit(t('登录', 'Sign in')),
        aside(
          t(
            '令牌由管理员发放。关闭本页或 30 分钟未操作后需重新登录。',
            'An admin gives you a token. Closing this tab, or 30 idle minutes, signs you out.',
          ),
        ),
      ),
    ),
  );

// Bringing back a version that was corrected or voided, and saying when that is what is needed.
import {send, withoutIdNumbers} from '../core/api.js';
import {t} from '../core/language.js';
import {href, redraw} from '../core/router.js';
import {ask} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {button, input, labelled, link, notice} from '../ui/widgets.js';

/** @param {Row} outcome of a write */
export const isSuperseded = ({warnings}) =>
  warnings.some((/** @type {Finding} */ {code}) => code === 'superseded');

/** @param {Row} outcome of a write that was superseded */
export const supersededNotice = ({id}) =>
  notice(
    'warn',
    t(
      '未保存：相同的内容以前录入过，后来已被更正或作废',
      'Not saved: the same was entered before, and then corrected or voided',
    ),
    h('p', '', t('如果它是对的，请恢复那个版本。', 'If it is right, restore that version.')),
    h(
      'div',
      'actions',
      link(t('查看各版本', 'See the versions'), href(`record/${id}`), 'button small'),
    ),
  );

/** @param {Row} wanted @param {Row} current */
export function restoreButton({id, version}, current) {
  const title = t(`恢复第 ${version} 版`, `Restore version ${version}`);
  const explanation = t(
    '它的内容将成为最新的版本，其他版本仍会保留。',
    'Its values become the newest version. The others are kept.',
  );
  const confirm = () =>
    ask(
      title,
      [
        h('p', '', explanation),
        labelled(t('原因', 'Reason'), input({name: 'reason', required: true})),
      ],
      ({reason = ''}) =>
        send('POST', `/v1/records/${id}/restore`, {
          version: current.version,
          params: {version, reason: withoutIdNumbers(reason)},
        }).then(redraw),
      'primary',
    );
  return button(title, confirm, 'small');
}

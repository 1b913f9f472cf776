// The warning for a pressure that needs urgent care.
import {pressure} from '../core/format.js';
import {t} from '../core/language.js';
import {isCritical, session} from '../core/session.js';
import {h} from '../ui/dom.js';

/** @param {Row} reading */
export function criticalWarning(reading) {
  if (!isCritical(reading)) return null;
  const {
    critical_systolic: systolic,
    critical_diastolic: diastolic,
    revisit_days: days,
  } = session.rules;
  return h(
    'div',
    {class: 'critical', role: 'alert'},
    h('strong', '', t('▲ 危急血压 ', '▲ Critical pressure '), pressure(reading)),
    h(
      'p',
      '',
      t(
        `收缩压 ≥${systolic} 或舒张压 ≥${diastolic} mmHg：处理后紧急转诊，${days} 天内随访转诊情况。`,
        `It has reached ${systolic} or ${diastolic} mmHg. Treat, refer urgently, and check on the referral within ${days} days.`,
      ),
    ),
  );
}

// How a patient is shown wherever one appears. Every colour comes with words.
import {counted, dotted, NOTHING, pressure, valueText} from '../core/format.js';
import {say, t} from '../core/language.js';
import {href} from '../core/router.js';
import {
  coversSeveral,
  DEFAULT_ITEM,
  fieldOf,
  hasRole,
  hospitalName,
  isCritical,
} from '../core/session.js';
import {h} from '../ui/dom.js';
import {column} from '../ui/table.js';
import {aside, badge, link} from '../ui/widgets.js';

const ALERTS = {
  critical: ['危急血压', 'Critical pressure'],
  referral: ['建议转诊', 'Referral advised'],
  revisit: ['需要复诊', 'Revisit due'],
};

const REASONS = {
  pressure: ['血压未达标', 'Pressure off target'],
  adverse_reaction: ['药物不良反应', 'Adverse drug reaction'],
  complication: ['出现并发症', 'A complication'],
};

const STATUSES = {
  active: ['在管', 'Under care'],
  died: ['已死亡', 'Died'],
  declined: ['拒绝管理', 'Declined care'],
  lost: ['失访', 'Lost to follow-up'],
  managed_elsewhere: ['由其他机构管理', 'Managed elsewhere'],
  moved_away: ['已迁出', 'Moved away'],
  not_enrolled: ['未纳入管理', 'Not enrolled'],
};

/** An analyst is given no names. @param {Row} patient */
export const patientName = ({name, patient}) =>
  name ?? `${t('患者', 'Patient')} ${patient.slice(0, 6)}`;

/** An analyst is given a handle. @param {string} doctor */
export const doctorName = (doctor) =>
  hasRole('analyst') ? `${t('医生', 'Doctor')} ${doctor.slice(0, 6)}` : doctor;

/** @param {Row} patient */
export function diagnosisText({diagnosis}) {
  const [grade, risk] = ['grade', 'risk'].map((name) =>
    valueText(fieldOf('care_event', name), diagnosis?.[name]),
  );
  return dotted(grade, risk && t(risk, `${risk} risk`));
}

/** @param {Row} patient */
export const sexAndAge = ({sex, age}) =>
  dotted(valueText(fieldOf(DEFAULT_ITEM, 'sex'), sex), age && t(`${age} 岁`, counted(age, 'year')));

/** @param {Row} patient */
export const patientLink = (patient) =>
  link(h('bdi', '', patientName(patient)), href(`patient/${patient.patient}`), 'name');

/** @param {Row} patient */
export const phoneLink = ({phone}) =>
  phone ? link(phone, `tel:${phone.replace(/[^\d+]/g, '')}`) : NOTHING;

/** @param {Row} patient */
export const statusBadge = ({status}) =>
  badge(status === 'active' ? 'info' : 'plain', say(STATUSES, status));

/** @param {Row} alert @returns {Tone} */
export const alertTone = ({rule}) => (rule === 'critical' ? 'bad' : 'warn');

/** @param {Row} alert */
export const alertTitle = ({rule}) => say(ALERTS, rule);

/** @param {Row} alert */
export const alertReason = ({reason}) => say(REASONS, reason);

/** @param {Row} alert */
export const alertBadge = (alert) => badge(alertTone(alert), alertTitle(alert));

/** @param {Row} reading */
export function verdict(reading) {
  if (isCritical(reading)) return badge('bad', t('▲ 危急', '▲ Critical'));
  if (typeof reading.controlled !== 'boolean') return null;
  return reading.controlled
    ? badge('good', t('达标', 'On target'))
    : badge('warn', t('未达标', 'Off target'));
}

/** @param {Row} patient */
export const overdueBadge = ({days_overdue: days}) =>
  days > 0 && badge('warn', t(`逾期 ${days} 天`, `${counted(days, 'day')} overdue`));

/** @param {Row} patient */
export const dueText = (patient) => [
  h('span', 'figure', patient.next_due ?? NOTHING),
  ' ',
  overdueBadge(patient),
];

/** What every list of summaries begins with. @param {boolean} [judged] whether pressures get a verdict */
export const patientColumns = (judged = true) => [
  column(
    t('患者', 'Patient'),
    (patient) => [
      patientLink(patient),
      patient.death_pending && [' ', badge('warn', t('死亡待确认', 'Death pending'))],
      aside(sexAndAge(patient)),
    ],
    'main',
  ),
  column(
    coversSeveral() ? t('责任医生、机构', 'Doctor and hospital') : t('责任医生', 'Doctor'),
    ({doctor, hospital}) => [
      doctor ? doctorName(doctor) : h('span', 'muted', t('未指定', 'Unassigned')),
      coversSeveral() && hospital && aside(hospitalName(hospital)),
    ],
  ),
  column(t('最近血压', 'Last pressure'), (patient) => [
    h('b', 'figure', pressure(patient)),
    ' ',
    judged && verdict(patient),
    aside(patient.measured?.slice(0, 10)),
  ]),
];

// Values as people read them.
import {label, language, say, t} from './language.js';
import {hospitalName} from './session.js';

const UNITS = {
  '次/min': ['次/分', '/min'],
  '次/周': ['次/周', '/week'],
  '次/日': ['次/日', '/day'],
  'kg/m2': ['kg/m²', 'kg/m²'],
  min: ['分钟', 'min'],
  支: ['支', ''],
  两: ['两', 'liang'],
};

const ROLES = {
  admin: ['管理员', 'Admin'],
  clinic: ['医疗机构', 'Clinic'],
  analyst: ['分析员', 'Analyst'],
  device: ['血压计', 'Device'],
  monitor: ['监控系统', 'Monitor'],
  auditor: ['审计员', 'Auditor'],
};

export const NOTHING = '—';

/** @param {string} role */
export const roleText = (role) => say(ROLES, role);

/** @param {Field} field */
export const unitOf = (field) => say(UNITS, field.unit ?? '');

/** @param {number | null | undefined} number */
export const count = (number) => number?.toLocaleString('en') ?? NOTHING;

/** In English: 1 row, 2 rows. @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

/** @param {number | null} rate */
export const percent = (rate) => (rate === null ? NOTHING : `${rate.toFixed(1)}%`);

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

/** @param {string | null | undefined} time */
export const when = (time) => time?.slice(0, 16).replace('T', ' ') ?? NOTHING;

/** @param {string} month as 2024-07 */
export const monthText = (month) =>
  new Date(month).toLocaleDateString(language, {year: 'numeric', month: 'long', timeZone: 'UTC'});

/** @param {Row} reading */
export const pressure = ({systolic, diastolic}) =>
  systolic || diastolic ? `${systolic ?? NOTHING}/${diastolic ?? NOTHING}` : NOTHING;

/** @param {Child[]} parts Empty ones are left out. */
export const dotted = (...parts) => parts.filter(Boolean).join(' · ');

/** @param {string[]} texts */
export const listed = (texts) => texts.join(t('、', ', '));

/** @param {Field | undefined} field @param {any} value @returns {string} */
export function valueText(field, value) {
  if (value === undefined || value === null) return '';
  /** @param {string} code */
  const codeText = (code) => {
    const entry = field?.codes?.find((candidate) => candidate.code === code);
    return entry ? label(entry) : code;
  };
  /** @param {Row} entry */
  const entryText = (entry) => [
    field?.name === 'medications' && !entry.name && t('（药名不显示）', '(name not shown)'),
    ...(field?.members ?? []).map((member) => valueText(member, entry[member.name])),
  ];
  switch (field?.type) {
    case 'code':
      return codeText(value);
    case 'codes':
      return listed(value.map(codeText));
    case 'boolean':
      return value ? t('有', 'yes') : t('无', 'no');
    case 'number':
      return `${value} ${unitOf(field)}`.trim().replace(' /', '/');
    case 'time':
      return when(value);
    case 'group':
      return value
        .map((/** @type {Row} */ entry) => entryText(entry).filter(Boolean).join(' '))
        .join(t('；', '; '));
    case 'extra':
      return dotted(...Object.entries(value).map(([name, text]) => `${name}: ${text}`));
    default:
      return field?.name === 'hospital' || field?.name === 'id_issuer'
        ? hospitalName(value)
        : String(value);
  }
}

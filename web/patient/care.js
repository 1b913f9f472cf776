// Who manages a patient, and the events that change that.
import {send} from '../core/api.js';
import {now, today} from '../core/calendar.js';
import {NOTHING} from '../core/format.js';
import {say, t} from '../core/language.js';
import {href, redraw} from '../core/router.js';
import {
  coversSeveral,
  hospitalChoices,
  hospitalEntry,
  hospitalFor,
  hospitalName,
  identityOf,
  mayWrite,
  ownDoctor,
} from '../core/session.js';
import {doctorBox} from '../roster/doctors.js';
import {forgetCount, pendingText} from '../roster/requests.js';
import {ask, toast} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {aside, button, card, input, labelled, link, select} from '../ui/widgets.js';
import {diagnosisText, doctorName, patientName} from './summary.js';

const ENDINGS = {
  lost: ['失访', 'Lost to follow-up'],
  declined: ['拒绝管理', 'Declined care'],
  moved_away: ['迁出', 'Moved away'],
  died: ['死亡', 'Died'],
};

const RESUMES = [
  '不再列入名册和待办。重新纳入管理，或日后再有随访，即恢复。',
  'The patient leaves the lists until they are enrolled again, or have a later follow-up.',
];

const EFFECTS = {
  lost: RESUMES,
  declined: RESUMES,
  moved_away: [
    '不再列入名册和待办。申请接管的机构将直接接管，不必再经同意。',
    'The patient leaves the lists, and a hospital that asks for them gets them without more consent.',
  ],
  died: [
    '管理就此终止。如果记错了，请在历史记录中作废这一条。',
    'Care ends for good. If this proves wrong, void it in the patient’s history.',
  ],
};

/** What the statuses mean that do not explain themselves. */
const ADVICE = {
  managed_elsewhere: [
    '这位患者由其他机构管理，这里只显示本机构的记录。',
    'Another hospital manages this patient, so only your own records are shown.',
  ],
  not_enrolled: ['尚未纳入高血压管理。', 'The patient is not enrolled for hypertension.'],
  lost: RESUMES,
  declined: RESUMES,
};

/** @param {Row} patient */
const isOurs = ({hospital}) => Boolean(hospital && hospitalEntry(hospital));

/** @param {Row} reply */
export const isPending = ({warnings}) =>
  warnings.some((/** @type {Finding} */ {code}) => code === 'not_in_force');

/**
 * @param {string} title @param {Row} patient @param {Row} fixed @param {Child} content
 * @param {'primary' | 'danger'} [kind]
 */
function askForEvent(title, patient, fixed, content, kind = 'primary') {
  // With the time of day, a second change today is no repeat of the first, but a retry is.
  const opened = now();
  const about = {...identityOf(patient), name: patient.name, hospital: hospitalFor(patient)};
  ask(
    title,
    [h('strong', '', patientName(patient)), content],
    async ({day = today(), ...typed}) => {
      const time = opened.startsWith(day) ? opened : day;
      const json = {item: 'care_event', ...about, ...fixed, ...typed, time};
      const reply = await send('POST', '/v1/records', {json});
      forgetCount();
      redraw();
      if (isPending(reply)) toast(pendingText(), 'warn');
      else if (reply.warnings.length) toast(reply.warnings[0].message, 'warn');
      else toast(t('已保存', 'Saved'));
    },
    kind,
  );
}

const dayBox = () =>
  labelled(
    t('日期', 'Date'),
    input({type: 'date', name: 'day', value: today(), max: today(), required: true}),
  );

const reasonBox = () => labelled(t('原因（可不填）', 'Reason (optional)'), input({name: 'reason'}));

/** @param {string} text @param {string[][]} choices @param {string} name @param {(value: string) => void} [changed] */
function requiredMenu(text, choices, name, changed) {
  const menu = select(name, [['', ''], ...choices], undefined, changed);
  menu.required = true;
  return labelled(text, menu);
}

/** @param {Row} patient */
function assignButton(patient) {
  const title = patient.doctor ? t('更换医生', 'Change doctor') : t('指定医生', 'Assign a doctor');
  const box = () =>
    doctorBox(t('责任医生', 'Doctor'), {name: 'doctor', required: true}, patient.hospital);
  return button(title, () => askForEvent(title, patient, {event: 'assigned'}, box()), 'small');
}

/** @param {Row} patient */
function transferButton(patient) {
  const title = isOurs(patient)
    ? t('转到其他机构', 'Transfer')
    : t('申请转入', 'Ask for a transfer');
  const others = hospitalChoices().filter(([hospital]) => hospital !== patient.hospital);
  const content = () => [
    !isOurs(patient) &&
      h(
        'p',
        '',
        t(
          '现在的管理机构同意后，或已登记迁出的，才会转入。',
          'It takes effect once the hospital that has the patient accepts, or records that they moved away.',
        ),
      ),
    coversSeveral() && requiredMenu(t('接收机构', 'New hospital'), others, 'hospital'),
    doctorBox(t('责任医生（可不填）', 'Doctor (optional)'), {name: 'doctor', value: ownDoctor()}),
    reasonBox(),
  ];
  return button(
    title,
    () => askForEvent(title, patient, {event: 'transferred'}, content()),
    'small',
  );
}

/** Only a death can be reported of another hospital's patient. @param {Row} patient */
function endButton(patient) {
  const mayEnd = isOurs(patient);
  const title = mayEnd ? t('终止管理', 'End care') : t('报告死亡', 'Report a death');
  function content() {
    const effect = h('p');
    const choices = Object.keys(ENDINGS).map((event) => [event, say(ENDINGS, event)]);
    return [
      mayEnd
        ? requiredMenu(t('情况', 'What happened'), choices, 'event', (event) =>
            fill(effect, event && say(EFFECTS, event)),
          )
        : h(
            'p',
            '',
            t(
              '如果患者由其他机构管理，对方确认后才会生效。',
              'If another hospital has the patient, it counts once that one confirms it.',
            ),
          ),
      effect,
      !hospitalFor(patient) && requiredMenu(t('机构', 'Hospital'), hospitalChoices(), 'hospital'),
      dayBox(),
      reasonBox(),
    ];
  }
  const fixed = mayEnd ? {} : {event: 'died'};
  return button(title, () => askForEvent(title, patient, fixed, content(), 'danger'), 'small');
}

/** @param {Row} patient @param {Row[]} requests those that wait, about this patient */
function careButtons(patient, requests) {
  const {status, diagnosis} = patient;
  const isActive = status === 'active';
  const sent = requests.filter(({can_answer}) => !can_answer);
  const hasSent = (/** @type {boolean} */ death) =>
    sent.some(({event}) => (event === 'died') === death);
  const mayEnrol = isOurs(patient) || status === 'not_enrolled';
  return (
    status !== 'died' && [
      mayEnrol &&
        !(isActive && diagnosis) &&
        link(
          isActive ? t('补登诊断', 'Add the diagnosis') : t('纳入管理', 'Enrol'),
          href(`enrol/${patient.patient}`),
          'button small',
        ),
      isOurs(patient) && (isActive || status === 'not_enrolled') && assignButton(patient),
      (isOurs(patient) ? coversSeveral() : !mayEnrol && !hasSent(false)) && transferButton(patient),
      !hasSent(true) && endButton(patient),
    ]
  );
}

/** @param {Row} patient @param {Row[]} requests */
export function careCard(patient, requests) {
  const {hospital, doctor, diagnosis, enrolled, status} = patient;
  const isElsewhere = status === 'managed_elsewhere';
  const pairs = [
    [
      t('管理机构', 'Managed by'),
      hospital ? hospitalName(hospital) : isElsewhere && t('其他机构', 'Another hospital'),
    ],
    [
      t('责任医生', 'Responsible doctor'),
      doctor ? doctorName(doctor) : isOurs(patient) && t('未指定', 'Unassigned'),
    ],
    [t('诊断', 'Diagnosis'), diagnosisText(patient)],
    [t('确诊日期', 'Diagnosed'), diagnosis?.diagnosed],
    [t('纳入管理', 'Enrolled'), !isElsewhere && enrolled],
  ];
  return card(
    [t('管理情况', 'Care'), mayWrite() && careButtons(patient, requests)],
    h(
      'dl',
      'care',
      pairs.map(([term, value]) =>
        h('div', '', h('dt', 'label', term), h('dd', '', value || NOTHING)),
      ),
    ),
    status in ADVICE && aside(say(ADVICE, status)),
  );
}

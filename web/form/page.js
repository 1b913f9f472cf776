// The pages that hold a form: a new record, and the correction of a stored one.
import {get, Problem, send, withoutIdNumbers} from '../core/api.js';
import {now, today} from '../core/calendar.js';
import {dotted, when} from '../core/format.js';
import {label, t} from '../core/language.js';
import {go, href, hrefWith} from '../core/router.js';
import {
  coversSeveral,
  datasetOf,
  DEFAULT_ITEM,
  hasRole,
  hospitalFor,
  identityOf,
  ownDoctor,
  personSignedIn,
  refreshHospitals,
  session,
  typedDatasets,
} from '../core/session.js';
import {findPatients} from '../patient/search.js';
import {patientLink, patientName, sexAndAge, statusBadge} from '../patient/summary.js';
import {fill, h} from '../ui/dom.js';
import {heading, input, labelled, link, notice, select} from '../ui/widgets.js';
import {editor} from './editor.js';
import {carriedOver, isSeldomUsed, withoutFields} from './layout.js';

/** The store sets these of a care event itself. */
const SET_BY_STORE = ['standing', 'day_sequence'];

/** @param {Row} patient */
const whoIs = (patient) => [
  patientLink(patient),
  ' · ',
  dotted(sexAndAge(patient), patient.id_number),
];

/** Typing starts at the first question still open. @param {ReturnType<typeof editor>['fields']} fields */
function markStart({boxes}) {
  const first = [...boxes.values()].find(
    ({field, control}) =>
      control.read() === undefined &&
      !isSeldomUsed(field) &&
      (field.required || field.section !== 'patient'),
  );
  first?.element.querySelector('input, select')?.setAttribute('data-start', '');
}

/**
 * Says so if a typed ID number is a known patient's.
 * @param {ReturnType<typeof editor>} form
 * @param {(handle: string) => Child} onward a link for that patient
 */
function recognise({fields, discard}, onward) {
  const box = fields.boxes.get('id_number');
  const known = h('div', 'field full recognised');
  box?.element.parentElement?.append(known);
  // Left behind, the number alone would come back in the next new patient's form.
  known.addEventListener('click', ({target}) => {
    const isBare = [...fields.boxes.values()].every(
      ({field, control}) =>
        field.required ||
        field.section === 'patient' ||
        [undefined, ...(field.name === 'doctor' ? [personSignedIn()] : [])].includes(
          control.read(),
        ),
    );
    if (isBare && target instanceof HTMLAnchorElement) discard();
  });
  box?.element.addEventListener('change', async () => {
    const id_number = box.control.read();
    // Only a convenience: saving reports a bad number or a dead network.
    const page = id_number && (await findPatients({id_number}).catch(() => null));
    if (id_number !== box.control.read()) return;
    fill(
      known,
      page?.patients.map((/** @type {Row} */ patient) =>
        notice(
          'info',
          t('已有这位患者：', 'Already known: ') + patientName(patient),
          onward(patient.patient),
        ),
      ),
    );
  });
}

/** What a new record's form does not ask, because it is known. @param {Row} [patient] */
const knownOf = (patient) => ({
  ...(!coversSeveral() && {hospital: session.self.hospital}),
  ...(patient && {...identityOf(patient), name: patient.name}),
});

/** @param {Row} json @param {Params} params */
async function saveNew(json, params) {
  const outcome = await send('POST', '/v1/records', {json, params});
  if (!session.hospitals.length) await refreshHospitals();
  return outcome;
}

/** A care event's fields, worded for an enrolment, which is not a visit. @returns {Dataset} */
function enrolmentFields() {
  const dataset = withoutFields(datasetOf('care_event'), [...SET_BY_STORE, 'reason', 'result']);
  const time = dataset.fields.find(({name}) => name === 'time');
  return {
    ...dataset,
    sections: dataset.sections.map((section) =>
      section.name === time?.section ? {...section, zh: '登记', en: 'Enrolment'} : section,
    ),
    fields: dataset.fields.map((field) =>
      field === time ? {...field, zh: '纳入日期', en: 'Date enrolled'} : field,
    ),
  };
}

/** @param {Place} place */
export async function enrolmentPage({part: handle}) {
  const patient = handle ? await get(`/v1/patients/${handle}`) : undefined;
  const opened = now();
  const form = editor({
    key: `enrol ${handle}`,
    dataset: enrolmentFields(),
    patient,
    values: {
      ...patient?.diagnosis,
      time: today(),
      programme: 'hypertension',
      hospital: patient && hospitalFor(patient),
      doctor: patient?.doctor ?? ownDoctor(),
      phone: patient?.phone,
    },
    fixed: {item: 'care_event', event: 'enrolled', ...knownOf(patient)},
    // With the time of day, it is no repeat of an enrolment that was ended earlier today.
    save: (json, params) =>
      saveNew(patient && json.time === today() ? {...json, time: opened} : json, params),
  });
  markStart(form.fields);
  if (!patient) {
    form.fields.boxes.get('address')?.element.classList.remove('seldom');
    recognise(form, (known) =>
      link(t('打开患者页面', 'Open their page'), href(`patient/${known}`)),
    );
  }
  const advice = t(
    '不必先有随访。如果患者已由其他机构管理，保存后即向对方申请转入。',
    'No visit is needed. If another hospital has the patient, saving asks it for a transfer.',
  );
  return [
    h(
      'div',
      'screen-only',
      heading(t('纳入管理', 'Enrol a patient'), patient ? whoIs(patient) : advice),
    ),
    form.elements,
  ];
}

/** @param {Place} place */
export async function newRecordPage({part: handle, query: {item = DEFAULT_ITEM}}) {
  const dataset = withoutFields(datasetOf(item), item === 'care_event' ? SET_BY_STORE : []);
  const [patient, history] = handle
    ? await Promise.all([
        get(`/v1/patients/${handle}`),
        get(`/v1/patients/${handle}/records`, {item, limit: 1}),
      ])
    : [];
  const last = history?.records[0] ?? {};
  const carried = carriedOver(dataset, last);
  const form = editor({
    key: `new ${item} ${handle}`,
    dataset,
    patient,
    last,
    carried,
    values: {
      ...carried,
      time: item === 'bp_reading' ? when(now()) : today(),
      hospital: hospitalFor(patient),
      doctor: item === 'care_event' ? undefined : personSignedIn(),
      phone: patient?.phone,
    },
    fixed: {item, ...knownOf(patient)},
    save: saveNew,
  });
  markStart(form.fields);
  if (!patient) {
    const text = t('改用带上次内容的表单', 'Use the form with their last visit');
    recognise(form, (known) => link(text, href(`new/${known}`, {item})));
  }
  const items = typedDatasets().map((entry) => [entry.name, label(entry)]);
  return [
    h(
      'div',
      'screen-only',
      heading(
        label(dataset),
        patient
          ? [whoIs(patient), ' ', patient.status !== 'active' && statusBadge(patient)]
          : [
              t('新患者请直接填写；老患者可先', 'Fill this in for a new patient, or '),
              link(t('按姓名查找', 'find one by name'), href('patients')),
            ],
        labelled(
          t('表单', 'Form'),
          select('item', items, item, (chosen) => go(hrefWith({item: chosen}))),
        ),
      ),
    ),
    form.elements,
  ];
}

/** @param {Place} place */
export async function correctionPage({part: id}) {
  const record = await get(`/v1/records/${id}`);
  const {item, extra, version} = record;
  // An admin's correction would lose them if it left them out.
  const isHidden = item === 'care_event' && !hasRole('admin');
  const dataset = withoutFields(datasetOf(item), isHidden ? SET_BY_STORE : []);
  const reason = input({name: 'reason', 'aria-required': 'true'});
  const {elements} = editor({
    key: `correct ${id} ${version}`,
    dataset,
    values: record,
    fixed: {item, extra},
    footer: h(
      'section',
      'part',
      h('h2', '', t('更正', 'Correction')),
      labelled(t('更正原因 *', 'Reason *'), reason),
    ),
    async save(json, params) {
      if (!reason.value.trim()) {
        reason.focus();
        throw new Problem(422, {title: t('请填写更正原因', 'Give a reason for the correction')});
      }
      return send('PUT', `/v1/records/${id}`, {
        json,
        version,
        params: {...params, reason: withoutIdNumbers(reason.value.trim())},
      });
    },
  });
  return [
    h(
      'div',
      'screen-only',
      heading(
        t('更正：', 'Correct: ') + label(dataset),
        [whoIs(record), ` · ${when(record.time)}`],
        link(t('取消', 'Cancel'), href(`record/${id}`), 'button'),
      ),
    ),
    elements,
  ];
}

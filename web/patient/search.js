// Finding a patient. What is sought travels in a request's body, and is kept only in memory.
import {send} from '../core/api.js';
import {NOTHING} from '../core/format.js';
import {t} from '../core/language.js';
import {go, href} from '../core/router.js';
import {session} from '../core/session.js';
import {enrolLink} from '../roster/page.js';
import {form, submit} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {paged} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {aside, card, empty, heading, input, link} from '../ui/widgets.js';
import {patientLink, sexAndAge} from './summary.js';

/** So that going back shows the same results, to the same sign-in only. */
let last = {text: '', by: {}};

/** @param {Params} json */
export const findPatients = (json) => send('POST', '/v1/patients/search', {json});

/** The parameters that a text could be, likeliest first. @param {string} text */
function meanings(text) {
  const plain = text.normalize('NFKC').replace(/[\s-]/g, '');
  if (/^1\d{10}$/.test(plain)) return ['phone', 'id_number', 'record_number'];
  if (/^\w*\d{3}\w*$/.test(plain)) return ['id_number', 'record_number', 'phone'];
  return /\d/.test(plain)
    ? ['name.contains', 'id_number', 'record_number', 'phone']
    : ['name.contains'];
}

/** @param {Row[]} patients */
function results(patients) {
  if (!patients.length) {
    return empty(
      t('没有找到这位患者', 'No patient matches'),
      h(
        'p',
        '',
        t(
          '姓名可只输入一部分；电话和证件号须完整。',
          'Part of a name will do. A number must be whole.',
        ),
      ),
      h(
        'p',
        '',
        t(
          '其他机构的患者查不到；登记后即向对方申请转入。',
          'Another hospital’s patient is not found here. Enrolling one asks for a transfer.',
        ),
      ),
      h(
        'div',
        'actions',
        enrolLink(),
        link(t('为新患者建立随访', 'Follow up a new patient'), href('new'), 'button'),
      ),
    );
  }
  return table(
    [
      column(
        t('患者', 'Patient'),
        (patient) => [patientLink(patient), aside(sexAndAge(patient))],
        'main',
      ),
      column(t('出生日期', 'Born'), (patient) => patient.birth_date ?? NOTHING),
      column(t('证件号', 'ID number'), (patient) => patient.id_number),
      column(t('电话', 'Phone'), (patient) => patient.phone ?? NOTHING),
      column(
        '',
        ({patient}) => link(t('新建随访', 'New follow-up'), href(`new/${patient}`), 'button small'),
        'actions',
      ),
    ],
    patients,
  );
}

/** @param {string} text @param {boolean} openSole go straight to the only match of a number */
function search(text, openSole) {
  let candidates = meanings(text);
  return paged(
    async (cursor) => {
      for (const meaning of candidates) {
        const page = await findPatients({[meaning]: text, cursor});
        if (!page.patients.length) continue;
        candidates = [meaning];
        const isSole = !cursor && page.patients.length === 1 && meaning !== 'name.contains';
        if (isSole && openSole) go(href(`patient/${page.patients[0].patient}`));
        return page;
      }
      return {patients: []};
    },
    (page) => results(page.patients),
  );
}

export function searchPage() {
  const text = last.by === session.self ? last.text : '';
  const hint = t('姓名、电话、身份证号或档案编号', 'Name, phone, ID or record number');
  const found = card(
    null,
    text
      ? search(text, false)
      : empty(
          t('查找一位患者', 'Look for a patient'),
          h(
            'p',
            'key-hint',
            t('在任何页面按 / 键即可回到这里。', 'Press / on any page to come here.'),
          ),
        ),
  );
  const box = input({
    id: 'search',
    name: 'text',
    type: 'search',
    value: text,
    required: true,
    'data-start': true,
    placeholder: hint,
    'aria-label': hint,
    onfocus: () => box.select(),
  });
  return [
    heading(t('患者', 'Patients'), null, enrolLink()),
    form(
      'search',
      async (values) => {
        if (!values.text) return;
        last = {text: values.text, by: session.self};
        fill(found, search(values.text, true));
      },
      box,
      submit(t('查找', 'Search')),
    ),
    found,
  ];
}

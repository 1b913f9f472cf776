// The patients whom a hospital or a doctor manages.
import {get} from '../core/api.js';
import {today} from '../core/calendar.js';
import {count, counted, dotted} from '../core/format.js';
import {language, t} from '../core/language.js';
import {href} from '../core/router.js';
import {hospitalName, mayWrite, session} from '../core/session.js';
import {caseloadText, doctorFilter, hospitalFilter} from '../pages/filters.js';
import {diagnosisText, dueText, patientColumns, phoneLink} from '../patient/summary.js';
import {downloadButton} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {paged} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {button, card, empty, heading, link} from '../ui/widgets.js';
import {doctorsOf} from './doctors.js';
import {askToReassign} from './reassign.js';

const PATH = '/v1/reports/roster';
const PAGE_ROWS = 50;

export const enrolLink = (kind = '') =>
  link(t('登记新患者', 'Enrol a patient'), href('enrol'), `button ${kind}`);

/** @param {Row} page */
const rosterTable = ({patients}) =>
  patients.length
    ? table(
        [
          ...patientColumns(),
          column(t('诊断', 'Diagnosis'), (patient) => diagnosisText(patient) || null),
          column(t('应访日期', 'Due'), dueText),
          mayWrite() && column(t('电话', 'Phone'), phoneLink),
        ],
        patients,
      )
    : empty(t('没有在管的患者', 'No patient is under care here'));

/** @param {Place} place */
export async function rosterPage({query: {hospital, under}}) {
  const place = under ?? hospital ?? session.self.hospital;
  const {caseload, menu} = doctorFilter('roster', await doctorsOf(place));
  const params = {hospital, under, ...caseload};
  const subtitle = h('span');
  const list = paged(async (cursor) => {
    const page = await get(PATH, {...params, cursor, limit: PAGE_ROWS, total: !cursor});
    if (!cursor) {
      const total = t(`在管 ${count(page.total)} 人`, counted(page.total, 'patient'));
      fill(subtitle, dotted(total, place && hospitalName(place), caseloadText(caseload)));
    }
    return page;
  }, rosterTable);
  return [
    heading(t('患者名册', 'Roster'), subtitle, hospitalFilter(under ?? hospital), menu),
    h(
      'div',
      'actions tools',
      mayWrite() && [
        enrolLink('primary'),
        button(t('批量移交', 'Reassign'), () => askToReassign(place, caseload.doctor)),
      ],
      downloadButton(t('导出 Excel', 'Export to Excel'), `roster-${today()}.xlsx`, PATH, {
        ...params,
        format: 'xlsx',
        labels: language,
      }),
    ),
    card(null, list),
  ];
}

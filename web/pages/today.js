// The day's work: who needs attention, who is overdue, and who has been called.
import {get, send} from '../core/api.js';
import {now, today} from '../core/calendar.js';
import {count, counted, dotted, when} from '../core/format.js';
import {t} from '../core/language.js';
import {go, href, hrefWith} from '../core/router.js';
import {
  hasRole,
  hospitalFor,
  hospitalName,
  identityOf,
  mayWrite,
  personSignedIn,
  session,
} from '../core/session.js';
import {alertBadge, dueText, patientColumns, phoneLink} from '../patient/summary.js';
import {doctorsOf} from '../roster/doctors.js';
import {requestNotice, requestsToAnswer} from '../roster/requests.js';
import {action} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {paged} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {
  aside,
  badge,
  card,
  empty,
  failure,
  heading,
  labelled,
  link,
  notice,
  printButton,
  select,
  tabs,
} from '../ui/widgets.js';
import {caseloadText, doctorFilter, hospitalFilter} from './filters.js';

const PAGE_ROWS = 50;
const REQUESTS_READ = 100;
const DEATHS_SHOWN = 3;

/** One click records a call, and another takes it back. @param {Row} patient */
function callCell(patient) {
  const cell = h('div', 'call');
  /** @param {string} result */
  const outcome = (result) =>
    action(
      result,
      async () => {
        const json = {
          ...identityOf(patient),
          item: 'care_event',
          event: 'called',
          hospital: hospitalFor(patient),
          result,
        };
        const {id, version} = await send('POST', '/v1/records', {json: {...json, time: now()}});
        const undo = action(
          t('撤销', 'Undo'),
          async () => {
            const reason = t('误记的电话', 'call recorded by mistake');
            await send('DELETE', `/v1/records/${id}`, {version, params: {reason}});
            offer();
          },
          'small quiet',
        );
        fill(cell, badge('good', `✓ ${result}`), undo);
        undo.focus();
      },
      'small',
    );
  function offer() {
    const last = patient.last_call;
    fill(
      cell,
      outcome(t('已联系', 'Reached')),
      outcome(t('未接通', 'No answer')),
      last && aside(dotted(t('上次 ', 'Last ') + when(last.time), last.result)),
    );
  }
  offer();
  return cell;
}

/** @param {string} list @param {Row[]} patients */
function workTable(list, patients) {
  if (!patients.length) {
    return empty(
      list === 'alerts'
        ? t('没有需要处理的预警', 'No alerts')
        : t('没有逾期的患者', 'Nobody is overdue'),
      h('p', '', t('名单根据随访记录生成。', 'The list is worked out from the follow-ups.')),
    );
  }
  return table(
    [
      ...patientColumns(list !== 'alerts'),
      list === 'alerts'
        ? column(t('预警', 'Alert'), ({alert}) =>
            alert
              ? [
                  alertBadge(alert),
                  aside(t(`${alert.check_by} 前复查`, `Check by ${alert.check_by}`)),
                ]
              : aside(t('来自外院记录', "From another hospital's record")),
          )
        : column(t('应访日期', 'Due'), dueText),
      mayWrite() && column(t('电话', 'Phone'), phoneLink),
      mayWrite() && column(t('记录电话', 'Record a call'), callCell, 'actions'),
    ],
    patients,
  );
}

/** The first deaths to confirm. A request that is not shown is counted, so that none is missed. */
function requestsRegion() {
  const region = h('div', 'screen-only');
  /** @param {Row} page */
  function show({transfers, total}) {
    /** @type {Row[]} */
    const deaths = transfers
      .filter((/** @type {Row} */ {event}) => event === 'died')
      .slice(0, DEATHS_SHOWN);
    const more = total - deaths.length;
    fill(
      region,
      deaths.map((request) => requestNotice(request, true)),
      more > 0 &&
        notice(
          'info',
          deaths.length
            ? t(
                `另有 ${count(more)} 条交接申请待答复`,
                `${counted(more, 'more request')} to answer`,
              )
            : t(`${count(more)} 条交接申请待答复`, `${counted(more, 'request')} to answer`),
          link(t('去答复', 'Open'), href('transfers'), 'button small'),
        ),
    );
  }
  requestsToAnswer({limit: REQUESTS_READ}).then(show, (error) => fill(region, failure(error)));
  return region;
}

/** One whose name is a doctor's starts on their own patients. @param {string} [hospital] */
async function caseloadFilter(hospital) {
  const doctors = await doctorsOf(hospital);
  const own = doctors.find((name) => hasRole('clinic') && name === personSignedIn());
  return doctorFilter('today', doctors, own ? {doctor: own, unassigned: true} : {});
}

/** @param {Place} place */
export async function todayPage({part, query}) {
  const list = part === 'overdue' ? 'overdue' : 'alerts';
  const {hospital, under, uncalled_days} = query;
  const place = under ?? hospital ?? session.self.hospital;
  const requests = mayWrite() && requestsRegion();
  const {caseload, menu} = await caseloadFilter(place);
  const totals = {alerts: h('span', 'count'), overdue: h('span', 'count')};
  /** @param {'alerts' | 'overdue'} name @param {Params} params */
  const load = async (name, params) => {
    const page = await get(`/v1/reports/${name}`, {
      hospital,
      under,
      uncalled_days,
      ...caseload,
      ...params,
    });
    if (params.total) fill(totals[name], count(page.total));
    return page;
  };
  const work = paged(
    async (cursor) => {
      const page = await load(list, {cursor, limit: PAGE_ROWS, total: !cursor});
      // The other tab's count waits its turn. If it fails, that tab says why when it is opened.
      if (!cursor)
        load(list === 'alerts' ? 'overdue' : 'alerts', {limit: 1, total: true}).catch(() => {});
      return page;
    },
    (page) => workTable(list, page.patients),
  );

  const calls = [
    ['', t('全部患者', 'Everyone')],
    ['1', t('今天未联系', 'Not called today')],
    ['7', t('7 天内未联系', 'Not called in 7 days')],
  ];
  return [
    heading(
      t('今日待办', 'Today'),
      dotted(today(), place && hospitalName(place), caseloadText(caseload)),
      hospitalFilter(under ?? hospital),
      menu,
      labelled(
        t('显示', 'Show'),
        select('calls', calls, uncalled_days, (days) => go(hrefWith({uncalled_days: days}))),
      ),
      printButton(),
    ),
    requests,
    tabs(list, [
      ['alerts', [t('预警', 'Alerts'), totals.alerts], href('today/alerts', query)],
      ['overdue', [t('逾期未访', 'Overdue'), totals.overdue], href('today/overdue', query)],
    ]),
    card(null, work),
  ];
}

// One patient: where they stand, their pressures and their history.
import {get} from '../core/api.js';
import {addMonths, today} from '../core/calendar.js';
import {counted, dotted, NOTHING, pressure, valueText, when} from '../core/format.js';
import {label, t} from '../core/language.js';
import {href} from '../core/router.js';
import {datasetOf, hasRole, hospitalName, mayWrite, session} from '../core/session.js';
import {requestNotice} from '../roster/requests.js';
import {fill, h} from '../ui/dom.js';
import {live, paged} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {
  aside,
  card,
  empty,
  heading,
  link,
  notice,
  printButton,
  select,
  tile,
} from '../ui/widgets.js';
import {attachmentsCard} from './attachments.js';
import {careCard} from './care.js';
import {detailsHistory, detailsOf, editDetailsButton, proposalNotices} from './details.js';
import {pressureChart} from './pressure-chart.js';
import {
  alertReason,
  alertTitle,
  alertTone,
  overdueBadge,
  patientName,
  phoneLink,
  sexAndAge,
  statusBadge,
  verdict,
} from './summary.js';

/** What a row of the history mentions, of the fields that its item has. */
const GIST = [
  'event',
  'reason',
  'result',
  'title',
  'classification',
  'fasting_glucose',
  'medications',
  'note',
];

/** @param {Row} summary */
function standing(summary) {
  const {home, target, last_call: call} = summary;
  return h(
    'div',
    'tiles',
    tile(t('最近随访血压', 'Last pressure'), pressure(summary), [
      verdict(summary),
      ' ',
      target && `${t('目标', 'Target')} <${pressure(target)}`,
    ]),
    tile(
      t('家庭血压均值', 'Home average'),
      pressure(home ?? {}),
      home
        ? [
            verdict(home),
            ' ',
            t(`${home.days} 天，至 ${home.to}`, `${counted(home.days, 'day')} to ${home.to}`),
          ]
        : t('没有家庭自测', 'No home readings'),
    ),
    tile(
      t('下次随访', 'Next visit'),
      summary.next_due ?? NOTHING,
      overdueBadge(summary) ||
        (call && dotted(t('电话 ', 'Called ') + call.time.slice(0, 10), call.result)),
    ),
    tile(
      t('上次随访', 'Last visit'),
      summary.last_visit?.slice(0, 10) ?? NOTHING,
      t(`共 ${summary.visits} 次`, `${summary.visits} in all`),
    ),
  );
}

/** @param {Row} summary */
function alerts({alert, home}) {
  return [
    alert &&
      notice(
        alertTone(alert),
        alertTitle(alert),
        h(
          'p',
          '',
          dotted(
            alertReason(alert),
            alert.raised,
            t(`请在 ${alert.check_by} 前复查`, `check by ${alert.check_by}`),
          ),
        ),
      ),
    home?.latest_critical &&
      notice(
        'bad',
        t('最近一次家庭自测血压达到危急值', 'The latest home reading is critical'),
        h('p', '', home.to),
      ),
  ];
}

/**
 * A card with a menu that chooses what it shows.
 * @param {string} title @param {string[][]} choices @param {(choice: string) => Child} show
 */
function switchable(title, choices, show) {
  const body = h('div', '', show(choices[0][0]));
  const menu = select('shown', choices, undefined, (choice) => fill(body, show(choice)));
  menu.setAttribute('aria-label', title);
  return card([title, menu], body);
}

/** @param {Row} record */
function gist(record) {
  const {fields} = datasetOf(record.item);
  const isOffRecord = record.standing && record.standing !== 'in_force';
  const names = [
    ...GIST,
    ...(record.event ? ['doctor'] : []),
    ...(isOffRecord ? ['standing'] : []),
  ];
  return dotted(
    ...names.map((name) =>
      valueText(
        fields.find((field) => field.name === name),
        record[name],
      ),
    ),
  );
}

/** @param {string} patient @param {string} item */
const history = (patient, item) =>
  paged(
    (cursor) => get(`/v1/patients/${patient}/records`, {item, cursor, limit: 10}),
    ({records}) =>
      records.length
        ? table(
            [
              column(
                t('时间', 'Time'),
                ({id, time, version}) => [
                  link(when(time), href(`record/${id}`), 'figure'),
                  version > 1 && aside(t(`第 ${version} 版`, `Version ${version}`)),
                ],
                'main',
              ),
              !item && column(t('项目', 'Item'), (record) => label(datasetOf(record.item))),
              column(t('机构', 'Hospital'), (record) => hospitalName(record.hospital)),
              column(
                t('血压', 'Pressure'),
                (record) =>
                  (record.systolic || record.diastolic) && [
                    h('b', 'figure', pressure(record)),
                    ' ',
                    verdict(record),
                  ],
              ),
              column(t('摘要', 'Notes'), (record) => gist(record) || null, 'wide'),
            ],
            records,
          )
        : empty(t('没有这类记录', 'There are no such records')),
  );

/** @param {Place} place */
export async function patientPage({part}) {
  const summary = await get(`/v1/patients/${part}`);
  const {patient} = summary;
  const [details, {transfers = []} = {}] = mayWrite()
    ? await Promise.all([detailsOf(patient), get('/v1/transfers', {patient})])
    : [];
  const spans = [
    ['', t('全部', 'All time')],
    [addMonths(today(), -12), t('近一年', 'Last year')],
    [addMonths(today(), -3), t('近三个月', 'Last 3 months')],
    [addMonths(today(), -1), t('近一个月', 'Last month')],
  ];
  // Follow-ups come first, or a week of home readings would bury them.
  const items = session.datasets.map((set) => [set.name, label(set)]);
  items.splice(summary.visits ? 1 : 0, 0, ['', t('全部记录', 'Everything')]);
  const about = [
    statusBadge(summary),
    sexAndAge(summary),
    summary.id_number,
    summary.phone && phoneLink(summary),
    summary.address,
  ].map((fact) => fact && h('span', 'phrase', fact));
  return [
    heading(
      patientName(summary),
      about,
      mayWrite() && [
        link(t('新建随访', 'New follow-up'), href(`new/${patient}`), 'button primary'),
        details && editDetailsButton(details),
      ],
      hasRole('admin') &&
        link(t('访问记录', 'Who has looked'), href('admin/audit', {patient}), 'button'),
      printButton(),
    ),
    alerts(summary),
    transfers.map((/** @type {Row} */ request) => requestNotice(request)),
    summary.death_pending &&
      !transfers.some((/** @type {Row} */ {event}) => event === 'died') &&
      notice(
        'warn',
        t('有机构报告患者死亡，尚待确认', 'A death is reported, and not yet confirmed'),
      ),
    details && proposalNotices(details),
    standing(summary),
    careCard(summary, transfers),
    switchable(t('血压变化', 'Pressure'), spans, (from) =>
      live(() => pressureChart(summary, from)),
    ),
    switchable(t('历史记录', 'History'), items, (item) => history(patient, item)),
    attachmentsCard(summary),
    details && detailsHistory(details),
  ];
}

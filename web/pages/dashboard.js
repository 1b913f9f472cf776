// The reports by hospital and over time, and the patients behind each of their numbers.
import {get} from '../core/api.js';
import {addMonths, today} from '../core/calendar.js';
import {count, counted, dotted, monthText, percent} from '../core/format.js';
import {language, t} from '../core/language.js';
import {go, href, hrefWith} from '../core/router.js';
import {hospitalEntry, hospitalName, mayWrite, session} from '../core/session.js';
import {dueText, patientColumns, phoneLink} from '../patient/summary.js';
import {downloadButton} from '../ui/actions.js';
import {chart, INKS} from '../ui/chart.js';
import {fill, h} from '../ui/dom.js';
import {live, paged} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {
  aside,
  badge,
  card,
  empty,
  facts,
  folded,
  heading,
  labelled,
  link,
  printButton,
  select,
  tabs,
  tile,
} from '../ui/widgets.js';
import {areaOf, hospitalFilter} from './filters.js';

const TREND_MONTHS = 12;
const MONTHS_OFFERED = 120;

/** What each report leads with. Its table shows every figure. */
const REPORTS = new Map(
  Object.entries({
    national: {
      title: () => t('国家指标', 'National'),
      tiles: ['managed', 'control_rate', 'standard_rate', 'uncontrolled'],
      trend: ['control_rate', 'standard_rate'],
    },
    hearts: {
      title: () => 'HEARTS360',
      tiles: ['under_care', 'control_rate', 'uncontrolled_rate', 'missed_rate'],
      trend: ['control_rate', 'uncontrolled_rate', 'missed_rate'],
    },
    quality: {
      title: () => t('数据质量', 'Data quality'),
      tiles: ['visits', 'unmeasured_rate', 'rounded_rate', 'contradicted_rate'],
      trend: ['rounded_rate', 'unmeasured_rate', 'contradicted_rate'],
    },
  }),
);

/** @param {string} figure */
const isRate = (figure) => figure.endsWith('_rate');

/** The count that a figure is, or is the rate of. @param {string} figure */
const countOf = (figure) =>
  figure === 'control_rate' ? 'controlled' : figure.replace('_rate', '');

/** @param {Row} row @param {string} figure */
const figureText = (row, figure) => (isRate(figure) ? percent : count)(row[figure]);

/** @param {Row} reply @param {string} figure */
const nameOf = (reply, figure) =>
  (reply.rules.labels[figure] ?? figure).replace(/ ?[(（]%[)）]/, '');

/** @typedef {import('./filters.js').Area} Area */

/** @param {Row} row @returns {Area} */
const rowArea = ({hospital, own}) => (own ? {hospital, under: undefined} : areaOf(hospital));

/** @param {Area} area */
const areaName = ({hospital, under}) =>
  hospital && hospitalEntry(hospital)?.children.length
    ? t(`${hospitalName(hospital)}（本级）`, `${hospitalName(hospital)} (own patients)`)
    : hospitalName(hospital ?? under ?? '');

/** @param {Row} reply @param {string} figure @param {Area} area @param {string} [month] */
const cohortHref = (reply, figure, area, month = reply.month) =>
  href(`cohort/${reply.report}`, {month, ...area, number: countOf(figure)});

/** Links to the hospitals from the top down to this one. @param {string} [hospital] */
export const hospitalTrail = (hospital) =>
  hospital &&
  h(
    'nav',
    {class: 'trail', 'aria-label': t('上级机构', 'Hospitals above')},
    h(
      'p',
      '',
      link(t('全部机构', 'All hospitals'), hrefWith(areaOf())),
      hospitalEntry(hospital)?.trail.map((/** @type {string} */ step) => [
        ' › ',
        link(hospitalName(step), hrefWith(areaOf(step))),
      ]),
    ),
  );

/** @param {Row} reply @param {string[]} figures @param {Area} area */
function tiles(reply, figures, area) {
  const before = reply.series.at(-2).total;
  return h(
    'div',
    'tiles',
    figures.map((figure) => {
      const change = reply.total[figure] - before[figure];
      const amount = isRate(figure)
        ? t(`${Math.abs(change).toFixed(1)} 个百分点`, `${Math.abs(change).toFixed(1)} points`)
        : count(Math.abs(change));
      const arrow = change > 0 ? '↑' : '↓';
      const note = change
        ? t(`较上月 ${arrow} ${amount}`, `${arrow} ${amount} on the month before`)
        : t('与上月持平', 'As the month before');
      const isKnown = before[figure] !== null && reply.total[figure] !== null;
      return tile(
        nameOf(reply, figure),
        figureText(reply.total, figure),
        isKnown && note,
        cohortHref(reply, figure, area),
      );
    }),
  );
}

/** @param {Row} reply @param {string[]} figures @param {Area} area */
function trend(reply, figures, area) {
  /** @type {Row[]} */
  const series = reply.series;
  const datasets = figures.map((figure, i) => ({
    label: nameOf(reply, figure),
    data: series.map(({total}) => total[figure]),
    borderColor: Object.values(INKS)[i],
    backgroundColor: Object.values(INKS)[i],
    borderWidth: 2,
    pointStyle: ['circle', 'rect', 'triangle'][i],
    pointRadius: 4,
    pointHitRadius: 12,
    clip: false,
  }));
  return chart(t('各月指标', 'Rates by month'), {
    type: 'line',
    data: {labels: series.map(({month}) => month), datasets},
    options: {
      scales: {
        x: {grid: {display: false}, ticks: {maxRotation: 0, autoSkipPadding: 16}},
        y: {
          min: 0,
          suggestedMax: 10,
          ticks: {maxTicksLimit: 6, callback: (/** @type {number} */ rate) => `${rate}%`},
        },
      },
      onClick: (/** @type {unknown} */ _, /** @type {Row[]} */ [point]) =>
        point &&
        go(cohortHref(reply, figures[point.datasetIndex], area, series[point.index].month)),
    },
  });
}

/** @param {Row} reply @param {string} figure */
function ranking(reply, figure) {
  /** @type {Row[]} */
  const rows = [...reply.rows].sort((a, b) => b[figure] - a[figure]);
  return h(
    'div',
    'ranking',
    rows.map((row) =>
      h(
        'a',
        {href: cohortHref(reply, figure, rowArea(row))},
        h('span', '', areaName(rowArea(row))),
        h('progress', {max: 100, value: row[figure] ?? 0, 'aria-hidden': 'true'}),
        h('b', '', percent(row[figure])),
      ),
    ),
  );
}

/** @param {Row} reply @param {Area} area */
function hospitalTable(reply, area) {
  const grid = table(
    [
      column(
        t('机构', 'Hospital'),
        (row) => [
          row.hospital ? link(areaName(rowArea(row)), hrefWith(rowArea(row))) : t('合计', 'Total'),
          row.flags?.map((/** @type {string} */ flag) => badge('warn', nameOf(reply, flag))),
        ],
        'main',
      ),
      ...Object.keys(reply.total).map((figure) =>
        column(
          nameOf(reply, figure),
          (row) =>
            link(
              figureText(row, figure),
              cohortHref(reply, figure, row.hospital ? rowArea(row) : area),
            ),
          'number',
        ),
      ),
    ],
    [...reply.rows, reply.total],
    'grid',
  );
  grid.classList.add('totalled');
  return grid;
}

/** @param {Row} reply @param {{tiles: string[], trend: string[]}} leads @param {Area} area */
function reportView(reply, leads, area) {
  const definitions = folded(
    t('统计口径', 'How these are counted'),
    facts(
      Object.entries(reply.rules.definitions).map(([term, text]) => [nameOf(reply, term), text]),
    ),
  );
  if (!reply.rows.length) {
    return card(
      null,
      empty(
        t('这段时间没有随访记录', 'There are no follow-ups in this period'),
        h(
          'p',
          '',
          t('请换一个月份，或先录入、导入记录。', 'Choose another month, or add records first.'),
        ),
        mayWrite() && link(t('导入表格', 'Import a spreadsheet'), href('import'), 'button'),
      ),
    );
  }
  return [
    tiles(reply, leads.tiles, area),
    h(
      'div',
      'columns',
      card(
        [
          t('近 12 个月', 'The last 12 months'),
          reply.report === 'national' &&
            aside(
              t('年内累计；每季度需多一次面访', 'Year to date; each quarter needs one more visit'),
            ),
        ],
        trend(reply, leads.trend, area),
      ),
      reply.rows.length > 1 && card(nameOf(reply, leads.trend[0]), ranking(reply, leads.trend[0])),
    ),
    card(
      [
        t('各机构', 'By hospital'),
        aside(
          t(
            `${reply.from} 至 ${reply.to}，点击数字查看名单`,
            `${reply.from} to ${reply.to}. Each number opens its patients`,
          ),
        ),
      ],
      hospitalTable(reply, area),
      definitions,
    ),
  ];
}

/** @param {Place} place */
export function dashboardPage({part, query}) {
  const [report, leads] = [...REPORTS].find(([name]) => name === part) ?? [...REPORTS][0];
  const months = Array.from({length: MONTHS_OFFERED}, (_, i) => addMonths(today(), -i).slice(0, 7));
  // The last whole month: early in a month, and in January above all, there is little to see.
  const month = months.includes(query.month) ? query.month : months[1];
  const {hospital, under} = query;
  const area = {hospital, under};
  const hasTree = session.hospitals.some(({children}) => children.length);
  const path = `/v1/reports/${report}`;
  // Where one hospital is above all others, its children say more than its one row would.
  const tops = hospitalEntry()?.children ?? [];
  const whole = tops.length === 1 ? tops[0].hospital : '*';
  const top = hasTree && !hospital ? whole : undefined;
  const params = {month, hospital, under: under ?? top, months: TREND_MONTHS, labels: language};
  return [
    heading(
      t('高血压管理统计', 'Hypertension care'),
      dotted(monthText(month), areaName(area)),
      hospitalFilter(hospital ?? under),
      labelled(
        t('截至', 'Up to'),
        select(
          'month',
          months.map((value) => [value, monthText(value)]),
          month,
          (value) => go(hrefWith({month: value})),
        ),
      ),
      downloadButton(t('导出 Excel', 'Export to Excel'), `${report}-${month}.xlsx`, path, {
        ...params,
        format: 'xlsx',
      }),
      printButton(),
    ),
    tabs(
      report,
      [...REPORTS].map(([name, {title}]) => [name, title(), href(`dashboard/${name}`, query)]),
    ),
    hasTree && hospitalTrail(hospital ?? under),
    live(async () => reportView(await get(path, params), leads, area)),
  ];
}

/** @param {Place} place */
export function cohortPage({part: report, query: {month, hospital, under, number}}) {
  const header = h('div');
  const back = link(
    t('返回统计', 'Back to the dashboard'),
    href(`dashboard/${report}`, {month, under}),
    'button',
  );
  const params = {month, hospital, under, number, labels: language, limit: 50};
  const list = paged(
    (cursor) => get(`/v1/reports/${report}/patients`, {...params, cursor, total: !cursor}),
    (page) => {
      if ('total' in page) {
        fill(
          header,
          heading(
            nameOf(page, number),
            dotted(
              t(`${count(page.total)} 人`, counted(page.total, 'patient')),
              t(`截至 ${page.as_of}`, `as of ${page.as_of}`),
              areaName({hospital, under}),
            ),
            back,
            printButton(),
          ),
        );
      }
      if (!page.patients.length) return empty(t('没有这样的患者', 'There are no such patients'));
      return table(
        [
          ...patientColumns(),
          column(t('应访日期', 'Due'), dueText),
          mayWrite() && column(t('电话', 'Phone'), phoneLink),
        ],
        page.patients,
      );
    },
  );
  return [header, card(null, list)];
}

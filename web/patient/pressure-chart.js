// A patient's pressures over time: visits as lines, home readings as dots, and changes of drugs.
import {get} from '../core/api.js';
import {DAY_MS, dayAt, wallMs} from '../core/calendar.js';
import {valueText, when} from '../core/format.js';
import {t} from '../core/language.js';
import {DEFAULT_ITEM, fieldOf, session} from '../core/session.js';
import {chart, INKS} from '../ui/chart.js';
import {h} from '../ui/dom.js';
import {aside, empty} from '../ui/widgets.js';

const MOST_POINTS = 1000; // of each kind, which is the largest page that the API gives
const MOST_CHANGES_LISTED = 4;

/** A visit that names no drugs says nothing about them. @param {Row[]} visits oldest first */
function drugChanges(visits) {
  const field = fieldOf(DEFAULT_ITEM, 'medications');
  /** @param {Row} visit */
  const regimen = (visit) =>
    visit.medications
      .map((/** @type {Row} */ drug) => valueText(field, [drug]))
      .sort()
      .join();
  return visits
    .filter((visit) => visit.medications?.[0]?.name)
    .filter((visit, i, all) => i > 0 && regimen(visit) !== regimen(all[i - 1]))
    .map(({time, medications}) => ({time, drugs: valueText(field, medications)}));
}

/** @param {string} label @param {Row[]} records @param {string} field @param {Row} style */
const series = (label, records, field, style) => ({
  label,
  data: records
    .filter((record) => record[field])
    .map((record) => ({x: wallMs(record.time), y: record[field], time: record.time})),
  ...style,
});

/** @param {Row[]} visits @param {Row[]} readings @param {Row} target @param {number[]} span */
function pressureSeries(visits, readings, target, span) {
  /** @param {string} ink */
  const line = (ink) => ({
    showLine: true,
    borderColor: ink,
    backgroundColor: ink,
    borderWidth: 2,
    pointRadius: 4,
  });
  /** @param {string} ink */
  const dots = (ink) => ({pointStyle: 'crossRot', borderColor: ink, pointRadius: 3});
  /** @param {number} y @param {string} label */
  const limit = (y, label) => ({
    label,
    data: span.map((x) => ({x, y})),
    showLine: true,
    borderColor: INKS.grey,
    borderWidth: 1.5,
    borderDash: [6, 4],
    pointStyle: 'line',
    pointRadius: 0,
    pointHitRadius: 0,
  });
  return [
    series(t('随访收缩压', 'Visit, systolic'), visits, 'systolic', line(INKS.teal)),
    series(t('随访舒张压', 'Visit, diastolic'), visits, 'diastolic', {
      ...line(INKS.blue),
      pointStyle: 'rect',
    }),
    series(t('家庭收缩压', 'Home, systolic'), readings, 'systolic', dots(INKS.teal)),
    series(t('家庭舒张压', 'Home, diastolic'), readings, 'diastolic', {
      ...dots(INKS.blue),
      pointStyle: 'cross',
    }),
    limit(target.systolic, `${t('目标', 'Target')} ${target.systolic}/${target.diastolic}`),
    limit(target.diastolic, ''),
  ];
}

/** @param {Row[]} datasets @param {number[]} span */
function draw(datasets, [min, max]) {
  const dateLength = max - min > 400 * DAY_MS ? 7 : 10;
  return chart(
    t('血压变化图；数值见下方记录', 'Pressure over time; the history below has the figures'),
    {
      type: 'scatter',
      data: {datasets: datasets.filter(({data}) => data.length)},
      options: {
        scales: {
          x: {
            min,
            max,
            grid: {display: false},
            ticks: {
              count: 5,
              maxRotation: 0,
              callback: (/** @type {number} */ ms) => dayAt(ms).slice(0, dateLength),
            },
          },
          y: {suggestedMin: 60, suggestedMax: 170, title: {display: true, text: 'mmHg'}},
        },
        plugins: {
          legend: {labels: {filter: (/** @type {Row} */ entry) => entry.text}},
          tooltip: {
            callbacks: {
              title: (/** @type {Row[]} */ [point]) => when(point.raw.time),
              label: (/** @type {Row} */ {dataset, raw}) =>
                raw.drugs ?? `${dataset.label} ${raw.y}`,
            },
          },
        },
      },
    },
  );
}

/** @param {Row} summary @param {string} [from] the first day to show */
export async function pressureChart(summary, from) {
  /** @param {string} item @param {string} fields */
  const load = (item, fields) =>
    get(`/v1/patients/${summary.patient}/records`, {item, fields, limit: MOST_POINTS});
  const pages = await Promise.all([
    load(DEFAULT_ITEM, 'time,systolic,diastolic,medications'),
    load('bp_reading', 'time,systolic,diastolic'),
  ]);
  /** @param {Row} record */
  const isShown = ({time}) => !from || time >= from;
  /** @type {Row[][]} */
  const [allVisits, allReadings] = pages.map(({records}) => records.reverse());
  const [visits, readings] = [allVisits.filter(isShown), allReadings.filter(isShown)];
  const measured = [...visits, ...readings].filter((record) => record.systolic || record.diastolic);
  if (!measured.length)
    return empty(t('这段时间没有血压记录', 'No pressure was measured in this period'));

  const times = [...visits, ...readings].map(({time}) => wallMs(time));
  const margin = Math.max(2 * DAY_MS, (Math.max(...times) - Math.min(...times)) / 50);
  const span = [Math.min(...times) - margin, Math.max(...times) + margin];
  const target = summary.target ?? {
    systolic: session.rules.target_systolic,
    diastolic: session.rules.target_diastolic,
  };
  const changes = drugChanges(allVisits).filter(isShown);
  const floor = Math.min(70, ...measured.map(({diastolic = 70}) => diastolic)) - 6;
  const marks = {
    label: t('调整用药', 'Drugs changed'),
    data: changes.map((change) => ({x: wallMs(change.time), y: floor, ...change})),
    pointStyle: 'triangle',
    pointRadius: 7,
    borderColor: INKS.amber,
    backgroundColor: INKS.amber,
  };
  return [
    h('div', 'pressures', draw([...pressureSeries(visits, readings, target, span), marks], span)),
    h(
      'ul',
      'changes',
      changes
        .slice(-MOST_CHANGES_LISTED)
        .reverse()
        .map(({time, drugs}) => h('li', '', h('span', 'muted', when(time)), ' ', drugs)),
    ),
    pages.some(({next}) => next) &&
      aside(
        t('图中只画出每类最近 1,000 条记录。', 'Only the latest 1,000 of each kind are drawn.'),
      ),
  ];
}
